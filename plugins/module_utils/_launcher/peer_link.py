"""Ties the launchers of a model that spans hosts together. vLLM does not notice that one of its nodes is gone.

Each worker holds one idle connection to the head. The head says when to start, and when the model has answered.
When a connection ends, all nodes end, and systemd starts them anew. A node whose card is lent says so again and again,
and the head passes that on. They all keep their connections until that node ends its own.
"""

from __future__ import annotations

import contextlib
import re
import select
import socket
import time
from typing import Sequence

from .._contract.events import MEETING, WAITING
from .cards import Obstacle
from .lending import Lent
from .status import allow, report

_START, _READY, _STOPPING = b"s", b"r", b"q"
_KEEPALIVE = {socket.TCP_KEEPIDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 4}  # for a host that loses power


class NodeStops(Obstacle):
    """A worker was told to stop, and goes on until the head has finished its requests."""


class NodeLent(Lent):
    pass


class PeerLink:
    """With fewer than two nodes, it does nothing."""

    def __init__(self, nodes: Sequence[str], rank: int, port: int) -> None:
        self._nodes, self._rank, self._port = nodes, rank, port
        self._links: dict[str, socket.socket] = {}
        self.is_worker, self.spans = rank > 0, len(nodes) > 1
        self.head_is_ready = self._may_start = False

    def meet(self, seconds: int) -> None:
        if not self.spans:
            return
        others = ", ".join(self._nodes[:1] if self.is_worker else self._nodes[1:])
        report(f"{MEETING}: {others}")
        allow(seconds)
        deadline = time.monotonic() + seconds
        try:
            met = self._join(deadline) if self.is_worker else self._gather(deadline)
        except OSError as error:  # our own address is not there yet, say
            report(f"{WAITING}{error.strerror}")
            time.sleep(5)
            raise Obstacle(f"Cannot use port {self._port} of {self._nodes[self._rank]}: {error.strerror}.") from None
        if not met:
            absent = ", ".join(node for node in others.split(", ") if node not in self._links) or "another worker"
            raise Obstacle(
                f"The model does not start on {absent}, or a firewall is in the way. Run `gpulab doctor` there."
            )

    def _gather(self, deadline: float) -> bool:
        with socket.create_server((self._nodes[0], self._port)) as server:
            while len(self._links) < len(self._nodes) - 1:
                if time.monotonic() > deadline:
                    return False
                if select.select([server], [], [], 0.5)[0]:
                    link, (address, _) = server.accept()
                    self._keep(address, link) if address in self._nodes[1:] else link.close()
                with contextlib.suppress(Obstacle):  # it will call again
                    self.check()
        self._tell(_START)
        return True

    def _join(self, deadline: float) -> bool:
        head, own = (self._nodes[0], self._port), (self._nodes[self._rank], 0)
        while not self._may_start and time.monotonic() < deadline:
            with contextlib.suppress(OSError, Obstacle):
                if not self._links:
                    self._keep(head[0], socket.create_connection(head, 3, own))
                self.check()
            time.sleep(0.2)
        return self._may_start

    def _keep(self, address: str, link: socket.socket) -> None:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            link.setsockopt(socket.IPPROTO_TCP, option, value)
        self._links[address] = link

    def _tell(self, word: bytes) -> None:
        for link in self._links.values():
            with contextlib.suppress(OSError):  # `check` reports it
                link.sendall(word)

    def announce_ready(self) -> None:
        if not self.is_worker:
            self._tell(_READY)

    def check(self) -> None:
        for address, link in list(self._links.items()):
            if select.select([link], [], [], 0)[0]:
                try:
                    heard = link.recv(4096)
                except OSError:
                    heard = b""
                if not heard:
                    self._links.pop(address).close()
                    raise Obstacle(f"The node at {address} has stopped, so all nodes start anew.")
                if ends := re.findall(rb"l(\d+);", heard):
                    raise NodeLent(int(ends[-1]) or None)
                if _STOPPING in heard:
                    raise NodeStops(f"The node at {address} has stopped, so all nodes start anew.")
                self._may_start |= _START in heard
                self.head_is_ready |= _READY in heard

    def announce_loan(self, until: float | None) -> None:
        self._tell(b"l%d;" % (until or 0))

    def wait_for_the_head(self, seconds: int, loan: Lent | None = None) -> None:
        """For a worker that has to stop, while the head finishes its requests."""
        self.announce_loan(loan.until) if loan else self._tell(_STOPPING)
        select.select(list(self._links.values()), [], [], seconds)

    def cut(self) -> None:
        for link in self._links.values():
            link.close()
