"""Reaches into the sockets that an engine has open."""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
from pathlib import Path

from .process import EngineProcess

_PIDFD_OPEN, _PIDFD_GETFD, _SO_BINDTOIFINDEX = 434, 438, 62


def bind_to_interface(engine: EngineProcess, inodes: set[int], interface: int) -> None:
    """Those of the sockets that are the engine's. Each is bound once, as only root may change that."""
    left = set(inodes)
    for pid in filter(engine.owns, map(int, filter(str.isdecimal, os.listdir("/proc")))):
        for inode, number in sockets_of(pid).items():
            if inode in left:
                with contextlib.suppress(ProcessLookupError), socket.socket(fileno=_copy_of(pid, number)) as listener:
                    listener.setsockopt(socket.SOL_SOCKET, _SO_BINDTOIFINDEX, interface)
                    left.remove(inode)


def sockets_of(pid: int) -> dict[int, int]:
    """By inode, the descriptor."""
    found = {}
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if (target := os.readlink(link)).startswith("socket:["):
                    found[int(target[len("socket:[") : -1])] = int(link.name)
    return found


def _copy_of(pid: int, descriptor: int) -> int:
    process = _system_call(_PIDFD_OPEN, pid, 0)
    try:
        return _system_call(_PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


def _system_call(*numbers: int) -> int:
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, numbers))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
