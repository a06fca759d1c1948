"""Keeps the network from the ports that an engine opens besides its own, where no address filter can.

PyTorch's store listens on every interface, with no key, whatever address it is given.
"""

from __future__ import annotations

import time

from .._system.tcp import LISTEN, tcp_sockets
from .process import EngineProcess
from .sockets import bind_to_interface
from .status import report

_LOOPBACK = 1  # its index in every network namespace
_SECONDS = 0.5


class SidePorts:
    def __init__(self, engine: EngineProcess, port: int) -> None:
        self._engine, self._port = engine, port
        self._seen: set[int] = set()
        self._due = 0.0

    def hide(self) -> None:
        """Binds each to the loopback interface. That takes Linux 5.7."""
        found = [entry for entry in tcp_sockets() if entry.state == LISTEN and entry.on_every_address]
        listening = {entry.inode for entry in found if entry.port != self._port}
        if new := listening - self._seen:
            try:
                bind_to_interface(self._engine, new, _LOOPBACK)
            except OSError as error:
                report(f"The ports of its workers cannot be kept from the network: {error.strerror}")
        self._seen, self._due = listening, time.monotonic() + _SECONDS

    def hide_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.hide()
