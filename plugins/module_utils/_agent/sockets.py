"""Connections to a model, which count only once the model's own unit has accepted them.

Any account can take a port while a model restarts. So the kernel is asked who listens there, through sock_diag(7).
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import struct
import threading
from contextvars import ContextVar
from functools import cache
from typing import Any, AsyncIterator, NamedTuple, Tuple

import aiohttp
from aiohttp.connector import Connection

from .._relay import limits

Address = Tuple[str, int]
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_ESTABLISHED, _SYN_RECEIVED, _LISTENING = 1, 3, 10
_ANY = 0xFFFFFFFF
_ASKING = threading.Lock()


class Socket(NamedTuple):
    state: int
    uid: int
    inode: int  # 0 until a program has accepted it


class NotAccepted(Exception):
    """Nothing has been sent."""


@cache
def _kernel() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)


def find(own: Address, peer: Address | None = None) -> Socket | None:
    """That connection's socket, or else the one that would get a connection to `own`."""
    family = socket.AF_INET6 if ":" in own[0] else socket.AF_INET
    ends = socket.inet_pton(family, own[0]), socket.inet_pton(family, peer[0]) if peer else b""
    question = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY)
    question += struct.pack("!HH16s16sIII", own[1], peer[1] if peer else 0, *ends, 0, _ANY, _ANY)
    with _ASKING:
        _kernel().send(struct.pack("=IHHII", 16 + len(question), _BY_FAMILY, _REQUEST, 0, 0) + question)
        answer = _kernel().recv(1024)
    if struct.unpack_from("=H", answer, 4)[0] != _BY_FAMILY:
        return None
    return Socket(answer[17], *struct.unpack_from("=II", answer, 80))


def listener_at(address: Address) -> Socket | None:
    found = find(address)
    return found if found and found.state == _LISTENING else None


async def until_accepted(transport: asyncio.BaseTransport) -> None:
    """A frozen program accepts nothing, though the kernel connects for it."""
    ends, pause = (transport.get_extra_info("peername"), transport.get_extra_info("sockname")), 0.0
    while ends[0] and (found := find(*ends)) and not transport.is_closing():
        if found.state == _ESTABLISHED and found.inode:
            return
        if found.state not in (_ESTABLISHED, _SYN_RECEIVED, _LISTENING):
            break
        await asyncio.sleep(pause if pause >= 0.001 else 0)  # at first without a timer, whose least is a millisecond
        pause = min(2 * pause + 0.0001, 0.05)
    raise NotAccepted


async def until_with_unit(transport: asyncio.BaseTransport | None, inode: int) -> None:
    """`inode` is that of the listening socket that was the unit's when systemd last said that the unit was up."""
    if not (transport and (address := transport.get_extra_info("peername"))):
        raise NotAccepted
    # That socket listened before this connection, and still does. So no other can have got it.
    if not (listener := listener_at(address)) or listener.inode != inode:
        raise NotAccepted
    await until_accepted(transport)


@contextlib.asynccontextmanager
async def accepting() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(limits.ACCEPT_SECONDS):
            yield
    except (OSError, aiohttp.ClientError):
        raise NotAccepted from None


expected_listener: ContextVar[int] = ContextVar("expected_listener")


class UnitConnector(aiohttp.TCPConnector):
    """For WebSockets."""

    def __init__(self) -> None:
        super().__init__(force_close=True, limit=0, ssl=False)

    async def connect(self, *arguments: Any, **named: Any) -> Connection:
        with contextlib.ExitStack() as on_failure:
            async with accepting():
                connection = await super().connect(*arguments, **named)
                on_failure.callback(connection.close)
                await until_with_unit(connection.transport, expected_listener.get())
            on_failure.pop_all()
            return connection
