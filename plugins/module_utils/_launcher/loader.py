"""Brings an engine up on its cards, until it is healthy and has given a sane answer."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import tempfile
import time
from pathlib import Path
from typing import IO, Callable, Iterator

from .._contract.events import LOADING, SERVING, WAITING, WEIGHTS_MISSING
from .._contract.paths import KEY_VARIABLE, NO_P2P_VARIABLE
from .._contract.records import StartRecord, features_mark
from .._engines import ENGINES_ON_HOST
from .._status.causes import LAST_MOMENTS, causal_line, fix_for, is_explained_by_log, with_fix
from .._system.files import read_fields
from .._system.systemd import notify
from .._system.tcp import LISTEN, tcp_sockets
from . import cards, record
from .features import AnswerLost, Features
from .lending import check_loans, check_people
from .neighbours import Neighbours
from .peer_link import PeerLink
from .probe import Probe
from .process import EngineProcess
from .questions import BadAnswer
from .side_ports import SidePorts
from .status import StartFailed, allow, report

_HANG_SECONDS = 300  # vLLM and NCCL give up on a hang by themselves, after this long at the earliest
_OURS_ALONE = ("NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_FDNAMES", "LISTEN_PID", KEY_VARIABLE)


class _Hung(StartFailed):
    pass


class Loader:
    def __init__(
        self,
        options: argparse.Namespace,
        neighbours: Neighbours,
        peer_link: PeerLink,
        interrupt: Callable[[], None] = lambda: None,
    ) -> None:
        """`interrupt` is called again and again while the engine loads, and may raise."""
        self._options, self._neighbours, self._peer_link, self._interrupt = options, neighbours, peer_link, interrupt
        self.kind = ENGINES_ON_HOST[options.kind]
        self.key = _api_key() if options.key_variable else None
        self._key_copy: IO[str] | None = None
        self.probe = Probe(options, self.key)
        self._features = Features(options, self.kind)
        self.engine = EngineProcess()
        self._side_ports = SidePorts(self.engine, options.port) if options.hide_side_ports else None
        self.seconds, self._p2p_off, self._has_port = 0.0, False, False
        self.status = ""  # while it serves

    def load(self, *, patience: float, asks: bool = True) -> None:
        """`patience` is for an obstacle to pass. Whatever the outcome, `unload` must follow."""
        options = self._options
        self._p2p_off = options.p2p_fallback and record.hung_with_p2p(options.cards)
        try:
            self._load_with_answers(patience, asks=asks)
        except _Hung as hang:
            if self._p2p_off or not options.p2p_fallback:
                raise
            report(f"Trying again with peer-to-peer transfers off. {hang}")
            self.unload()
            self._p2p_off = True
            self._load_with_answers(patience, asks=True)
        how = ", with peer-to-peer transfers off since a start hung with them" if self._p2p_off else ""
        where = f"as node {options.rank} of {len(options.nodes)}" if options.nodes else f"on port {options.port}"
        self.status = f"{SERVING}{options.model} {'on demand' if options.nginx else where}{how}"
        report(self.status)

    def explained(self, verdict: str, *, has_served: bool) -> str:
        """With the cause in the engine's log. Anyone can read this, so after requests only a known cause."""
        line = is_explained_by_log(verdict) and causal_line(
            self.engine.last_lines(LAST_MOMENTS if has_served else math.inf)
        )
        return f"{verdict} Its log says: {with_fix(line)}" if line and (fix_for(line) or not has_served) else verdict

    def unload(self) -> None:
        self._peer_link.cut()  # first, so that the other nodes end meanwhile
        self.end_engine()

    def end_engine(self) -> None:
        self.engine.end()
        self._neighbours.vacate()

    def live(self, seconds: float) -> None:
        try:
            self.engine.live(seconds)
        except StartFailed:
            with contextlib.suppress(cards.Obstacle):
                self._peer_link.check()  # it may have died because another node has stepped aside
            raise
        self._peer_link.check()

    def _check_not_interrupted(self) -> None:
        self._interrupt()
        check_loans(self._options.cards)

    def write_record(self) -> None:
        measured = StartRecord(
            p2p_off=self._options.cards if self._p2p_off else None,
            ready_seconds=round(self.seconds, 1),
            memory=record.memory_of(self.engine, self._options.cards),
            cache_tokens=self.kind.cache_tokens(self.probe),
            tokens_per_second=self.probe.tokens_per_second,
            features=self._features.offered,
            features_for=features_mark(self._options.features, self._options.parsers, self._options.reasoning_fallback),
            lost_answers=self._options.reasoning_fallback if self._features.without_reasoning else None,
        )
        record.write(measured)

    def _load_with_answers(self, patience: float, *, asks: bool) -> None:
        """A fine-tune may keep the template of a model that thinks, and not think itself."""
        try:
            self._load(patience, asks=asks)
        except AnswerLost:
            if not self._options.reasoning_fallback:
                raise
            report("Trying again without the reasoning parser, which took its whole answer for a thought.")
            self.unload()
            self._features.without_reasoning = True
            self._load(patience, asks=True)

    def _load(self, patience: float, *, asks: bool) -> None:
        options = self._options
        with self._free_cards(patience) as indices:
            if self.probe.port_is_open():  # or the probe would judge someone else's server
                fix = "Stop it." if options.nginx else "Stop it, or change `port`."
                raise StartFailed(f"Another program listens on port {options.port}. {fix}")
            began = time.monotonic()
            argv = [*self._features.command(), *(self.kind.no_p2p_flags if self._p2p_off else ())]
            argv += self._key_file() if self.key and options.key_flag else []
            report(LOADING)  # first, as the cause of a failure is sought only in the lines after it
            check_loans(options.cards)  # only now, as a borrower who comes later sees that it loads
            self.engine.start(argv, self._environment(indices))
            self._wait_for_answer(began, asks=asks)
            if self._side_ports:
                self._side_ports.hide()
            self.seconds = time.monotonic() - began

    @contextlib.contextmanager
    def _free_cards(self, patience: float) -> Iterator[list[int]]:
        """The locks are not held while it waits: a smaller neighbour may fit."""
        deadline, said = 0.0, False
        while True:
            check_people(self._options.cards, is_on_demand=bool(self._options.nginx))
            with self._neighbours.turn(), cards.to_ourselves(self._options.cards, self._check_not_interrupted):
                try:
                    _check_weights(self._options.weights)
                    self._neighbours.make()
                    indices = cards.check(self._options)
                except cards.Obstacle as found:
                    obstacle = found
                    self._neighbours.vacate()
                else:
                    yield indices
                    return
            notify("STATUS", f"{WAITING}{obstacle}")
            if not said:
                said, deadline = True, time.monotonic() + patience
                report(f"{WAITING}{obstacle}")
            left = max(deadline - time.monotonic(), 0)
            allow(left)
            time.sleep(left if isinstance(obstacle, cards.DevicesMissing) else min(left, 1))
            if time.monotonic() >= deadline:
                raise obstacle

    def _key_file(self) -> list[str]:
        """In the unit's own /dev/shm, which is RAM, and which no other model sees."""
        if not self._key_copy:
            self._key_copy = tempfile.NamedTemporaryFile("w", dir="/dev/shm")  # noqa: SIM115
            print(self.key, file=self._key_copy, flush=True)
        return [self._options.key_flag, self._key_copy.name]

    def _environment(self, indices: list[int]) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name not in _OURS_ALONE}
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        # Not empty for none: vLLM takes that for a Ray worker which is yet to get its cards.
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, indices)) or "-1"
        if self._p2p_off:
            variables[NO_P2P_VARIABLE] = "1"
        if self.key:
            variables[self._options.key_variable] = self.key
        return variables

    def _is_healthy(self) -> bool:
        """Only the engine gets its key. Anyone can take the port while it loads."""
        if not self._has_port and self.probe.port_is_open():
            ours = self._options.port, LISTEN, os.geteuid()
            self._has_port = any((entry.port, entry.state, entry.uid) == ours for entry in tcp_sockets())
        return self._has_port and self.probe.healthy()

    def _wait_for_answer(self, began: float, *, asks: bool) -> None:
        timeout, self._has_port = self._options.timeout, False
        allow(timeout)
        try:
            while not (self._peer_link.head_is_ready if self._peer_link.is_worker else self._is_healthy()):
                self._check_not_interrupted()
                if self._side_ports:
                    self._side_ports.hide_if_due()
                self.live(0.01 if time.monotonic() - began < 2 else 0.05)
                if time.monotonic() - began > timeout:
                    raise StartFailed(f"It did not load in {timeout} s. If it is only slow, raise `start_timeout`.")
            if self.key and not self._peer_link.is_worker:  # first, and at every load: until then it may be open
                self.probe.check_key(max(began + timeout - time.monotonic(), 10))
            if asks and not self._peer_link.is_worker:
                report("Asking for a first answer")
                self.probe.ask(max(began + timeout - time.monotonic(), 10))
                self._features.check(self.probe, max(began + timeout - time.monotonic(), 10))
        except StartFailed as failure:
            if time.monotonic() - began >= min(timeout, _HANG_SECONDS) and not isinstance(failure, BadAnswer):
                raise _Hung(str(failure)) from None
            raise


def _check_weights(path: str | None) -> None:
    if path and not os.path.exists(path):
        raise cards.Obstacle(f"{WEIGHTS_MISSING}: {path}. Mount their disk, or put them back.")


def _api_key() -> str:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    key = (read_fields(Path(folder, "api_key"), "=") if folder else os.environ).get(KEY_VARIABLE)
    if not key:
        raise StartFailed("The API key is missing, and the model does not start without it. Run site.yml again.")
    return key
