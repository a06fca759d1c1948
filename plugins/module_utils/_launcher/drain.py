"""Lets an always-on engine finish its requests before it is ended. Told to stop, an engine cuts them."""

from __future__ import annotations

import contextlib
import http.client
import os
import re
import threading
import time
from typing import Sequence

from .._contract.events import DRAINING
from .._system.tcp import LISTEN, OPEN, tcp_sockets
from .loader import Loader
from .process import EngineProcess
from .sockets import bind_to_interface, sockets_of
from .status import StartFailed, report

_NO_INTERFACE = 2**31 - 1
_QUIET_SECONDS = 10  # a request shows in the metrics only once it is uploaded and prepared
_SECONDS_BETWEEN_LOOKS = 2.5  # the engines close a connection that has been idle for five


def drain(loader: Loader, port: int, seconds: int) -> None:
    """Until no connection is open, or the engine has no work. Anyone can keep a connection open, with no key."""
    if not seconds:
        return
    deadline = time.monotonic() + seconds
    with _Work(loader) as work, contextlib.suppress(StartFailed):
        _refuse_new_connections(loader.engine, port)
        if count := _clients(port):
            report(f"{DRAINING}: waiting up to {seconds} s for {count} open connection{'s' if count > 1 else ''}")
        while count and not work.is_over and time.monotonic() < deadline:
            loader.engine.live(0.1)
            count = _clients(port)
        if count and work.is_over:
            report(f"The engine has had no work for {_QUIET_SECONDS} s, so the {count} still open carry no request.")
        elif count:
            report(f"After {seconds} s, {count} still open will be cut. To wait longer, raise `drain_timeout`.")


class _Work:
    """Follows the engine's metrics over one connection, which is made before new ones are refused.

    If the engine does not tell, its work is never taken to be over.
    """

    def __init__(self, loader: Loader) -> None:
        self._probe, self._kind, self._connection = loader.probe, loader.kind, loader.probe.connection(2)
        self._done, self.is_over = threading.Event(), False

    def __enter__(self) -> _Work:
        with contextlib.suppress(OSError):
            self._connection.connect()
            self._connection.sock.settimeout(None)  # a busy engine may answer only between two batches
            threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _follow(self) -> None:
        last_work, counted = time.monotonic(), None
        with contextlib.closing(self._connection), contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            while not self.is_over:
                metrics = self._probe.request_on(self._connection, "/metrics")[1].decode()
                if not (requests := _samples(metrics, self._kind.request_gauges)):
                    return
                before, counted = counted, _samples(metrics, [self._kind.work_counter])
                if any(requests) or counted != before:
                    last_work = time.monotonic()
                self.is_over = time.monotonic() - last_work >= _QUIET_SECONDS
                if self._done.wait(_SECONDS_BETWEEN_LOOKS):
                    return


def _samples(metrics: str, names: Sequence[str | None]) -> list[float]:
    found = re.findall(r"^([\w:]+)(?:\{.*\})? (\S+)", metrics, re.MULTILINE)
    return [float(value) for name, value in found if name in names]


def _clients(port: int) -> int:
    """Without our own."""
    found, own = tcp_sockets(), sockets_of(os.getpid())
    own_ports = {entry.port for entry in found if entry.inode in own}
    return sum(entry.port == port and entry.state in OPEN and entry.peer_port not in own_ports for entry in found)


def _refuse_new_connections(engine: EngineProcess, port: int) -> None:
    """Binds the engine's listening socket to an interface that does not exist. Its open connections go on.

    That takes Linux 5.7. Without it new requests keep coming, and the drain ends at the first quiet moment.
    """
    listening = {entry.inode for entry in tcp_sockets() if entry.port == port and entry.state == LISTEN}
    try:
        bind_to_interface(engine, listening, _NO_INTERFACE)
    except OSError as error:
        report(f"New requests cannot be turned away while it drains: {error.strerror}")
