"""Locks between runs, on a host and on the controller.

Whoever can open a file or a folder, even to read it, can hold its `flock`. So a lock is a file of its own, which only
those can open who may write in its folder. It is there only while it is held, and it names its holder.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
import stat
import time
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from .._system.files import read_text

HOST_LOCKS = "/run"  # not a folder of ours, so that a lock leaves nothing behind


class Locked(Exception):
    """Its text says what was waited for, and who holds it."""


@contextlib.contextmanager
def holding(path: Path, while_waiting: Callable[[str], None]) -> Iterator[None]:
    """`while_waiting` is told the holder again and again, and may raise."""
    while (descriptor := _try_lock(path)) is None:
        time.sleep(0.1)  # first, as a holder that has just come has yet to name itself
        while_waiting(f"{path} is held by {read_text(path).strip()[:200] or 'another run'}")
    try:
        with contextlib.suppress(OSError):  # only for messages, so a full disk stops nothing here
            os.ftruncate(descriptor, 0)
            holder = f"process {os.getpid()} of uid {os.geteuid()} on {platform.node()}"
            os.write(descriptor, f"{holder}, since {time.strftime('%H:%M:%S')}".encode())
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        os.close(descriptor)


def host_lock(name: str, seconds: float = 5) -> ContextManager[None]:
    """A call cannot print while it waits, so it soon gives up, and its action says why and asks again."""
    deadline = time.monotonic() + seconds

    def give_up(holder: str) -> None:
        if time.monotonic() > deadline:
            raise Locked(f"Another run is at work on this host's {name}: {holder}.")

    return holding(Path(HOST_LOCKS, f"gpulab-{name}.lock"), give_up)


def _try_lock(path: Path) -> int | None:
    while True:
        descriptor = _open(path)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.lstat()):
                return descriptor
        except FileNotFoundError:  # its last holder has just deleted it
            pass
        except BlockingIOError:
            os.close(descriptor)
            return None
        os.close(descriptor)


def _open(path: Path) -> int:
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    while True:
        with contextlib.suppress(FileNotFoundError):
            return os.open(path, flags)
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o600)
            break
    folder = path.parent.stat()
    if folder.st_mode & stat.S_IWGRP and not folder.st_mode & stat.S_ISVTX:  # admins who share it take turns
        with contextlib.suppress(OSError):
            os.fchown(descriptor, -1, folder.st_gid)
            # Not to read: the group's bits also cap an inherited access list, which may name mere readers.
            os.fchmod(descriptor, 0o620)
    return descriptor
