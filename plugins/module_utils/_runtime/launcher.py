"""Runs one engine as its child, inside the model's unit. It is never on the data path."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import time
from pathlib import Path
from typing import Iterator

from .._contract.events import FAILURE_PREFIX, LOADING, PAUSING, SERVING, WAITING, WEIGHTS_MISSING
from .._contract.files import read_fields
from .._contract.paths import KEY_VARIABLE, NO_P2P_VARIABLE
from .._contract.records import StartRecord
from .._engines import ENGINES_ON_HOST
from . import cards, record
from .backoff import Backoff
from .peer_link import PeerLink
from .probe import Probe
from .process import EngineProcess
from .questions import BadAnswer
from .status import StartFailed, allow, notify, report

_STABLE_SECONDS = 600  # of serving, after which earlier failures no longer count
_HANG_SECONDS = 300  # vLLM and NCCL give up on a hang by themselves, after this long at the earliest


class _Stopped(BaseException):
    pass


class _Hung(StartFailed):
    pass


def _stop(*_: object) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    raise _Stopped


def launch(options: argparse.Namespace) -> int:
    backoff = Backoff()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    try:
        if backoff.engine_failure and backoff.failures > 1:  # the first restart is at once
            report(f"{PAUSING}{backoff.pause} s, after {backoff.failures} failures. {backoff.engine_failure}")
            allow(backoff.pause)
            time.sleep(backoff.pause)
        _Launch(options, backoff).serve()
    except _Stopped:
        backoff.forget()
        return 0
    except (StartFailed, cards.Obstacle) as failure:
        backoff.note(str(failure) if isinstance(failure, StartFailed) else "")
        report(str(failure), FAILURE_PREFIX)
    return 1


class _Launch:
    def __init__(self, options: argparse.Namespace, backoff: Backoff) -> None:
        self._options, self._backoff, self._kind = options, backoff, ENGINES_ON_HOST[options.kind]
        self._key = _api_key() if options.key_variable else None
        self._probe = Probe(options, self._key)
        self._peer_link = PeerLink(options.nodes, options.rank, options.link_port)

    def serve(self) -> None:
        options = self._options
        # At first, another node may wait for a neighbour of its own to load.
        self._peer_link.meet(60 if self._backoff.failures else options.timeout)
        p2p_off = options.p2p_fallback and record.hung_with_p2p(options.cards)
        try:
            self._run(p2p_off=p2p_off)
        except _Hung as hang:
            if p2p_off or not options.p2p_fallback:
                raise
            report(f"Trying again with peer-to-peer transfers off. {hang}")
            self._run(p2p_off=True)

    def _run(self, *, p2p_off: bool) -> None:
        options = self._options
        with contextlib.ExitStack() as running:
            with self._free_cards() as indices:
                if self._probe.port_is_open():  # or the probe would judge someone else's server
                    raise StartFailed(f"Another program listens on port {options.port}. Stop it, or change `port`.")
                began = time.monotonic()
                argv = [*options.engine, *(self._kind.no_p2p_flags if p2p_off else ())]
                engine = EngineProcess(argv, self._environment(indices, p2p_off=p2p_off))
                running.callback(engine.end)
                running.callback(self._peer_link.cut)  # first, so that the other nodes end meanwhile
                self._wait_for_answer(engine, began)
                seconds = time.monotonic() - began
                how = ", with peer-to-peer transfers off since a start hung with them" * p2p_off
                where = (
                    f"as node {options.rank} of {len(options.nodes)}" if options.nodes else f"on port {options.port}"
                )
                report(f"{SERVING}{options.model} {where}{how}")
                notify("READY", 1)
                self._peer_link.announce_ready()
            measured = StartRecord(
                p2p_off=options.cards if p2p_off else None,
                ready_seconds=round(seconds, 1),
                memory=record.memory_of(engine, options.cards),
                cache_tokens=self._kind.cache_tokens(self._probe),
                tokens_per_second=self._probe.tokens_per_second,
            )
            record.write(measured)
            self._watch(engine)

    @contextlib.contextmanager
    def _free_cards(self) -> Iterator[list[int]]:
        """The locks are not held while it waits: a smaller neighbour may fit."""
        deadline, said = time.monotonic() + self._backoff.pause, False
        while True:
            with cards.to_ourselves(self._options.cards):
                try:
                    _check_weights(self._options.weights)
                    indices = cards.check(self._options)
                except cards.Obstacle as found:
                    obstacle = found
                else:
                    yield indices
                    return
            notify("STATUS", f"{WAITING}{obstacle}")
            if not said:
                said = True
                report(f"{WAITING}{obstacle}")
            left = max(deadline - time.monotonic(), 0)
            allow(left)
            time.sleep(left if isinstance(obstacle, cards.DevicesMissing) else min(left, 1))
            if time.monotonic() >= deadline:
                raise obstacle

    def _environment(self, indices: list[int], *, p2p_off: bool) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name not in ("NOTIFY_SOCKET", KEY_VARIABLE)}
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        # Not empty for none: vLLM takes that for a Ray worker which is yet to get its cards.
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, indices)) or "-1"
        if p2p_off:
            variables[NO_P2P_VARIABLE] = "1"
        if self._key:
            variables[self._options.key_variable] = self._key
        return variables

    def _wait_for_answer(self, engine: EngineProcess, began: float) -> None:
        timeout = self._options.timeout
        allow(timeout)
        report(LOADING)
        try:
            while not (self._peer_link.head_is_ready if self._peer_link.is_worker else self._probe.healthy()):
                self._live(engine, 0.05)
                if time.monotonic() - began > timeout:
                    raise StartFailed(f"It did not load in {timeout} s. If it is only slow, raise `start_timeout`.")
            if not self._peer_link.is_worker:
                report("Asking for a first answer")
                self._probe.ask(max(began + timeout - time.monotonic(), 10))
        except StartFailed as failure:
            if time.monotonic() - began >= min(timeout, _HANG_SECONDS) and not isinstance(failure, BadAnswer):
                raise _Hung(str(failure)) from None
            raise

    def _live(self, engine: EngineProcess, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            engine.live(min(left, 0.5) if self._peer_link.spans else left)
            self._peer_link.check()

    def _watch(self, engine: EngineProcess) -> None:
        patience = 0 if self._peer_link.is_worker else self._options.hang_timeout
        watchdog, interval = self._kind.watchdog(self._probe, patience), patience / 5 or _STABLE_SECONDS
        ready = alive = time.monotonic()
        while True:
            try:
                self._live(engine, interval)
                if not patience or watchdog.shows_life(min(interval, 30)):
                    alive = time.monotonic()
                elif time.monotonic() - alive > patience:
                    raise StartFailed(f"The engine hangs: no answer and no progress for {patience} s (`hang_timeout`).")
            finally:
                if self._backoff.failures and time.monotonic() - ready > _STABLE_SECONDS:
                    self._backoff.forget()


def _check_weights(path: str | None) -> None:
    if path and not os.path.exists(path):
        raise cards.Obstacle(f"{WEIGHTS_MISSING}: {path}. Mount their disk, or put them back.")


def _api_key() -> str:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    key = (read_fields(Path(folder, "api_key"), "=") if folder else os.environ).get(KEY_VARIABLE)
    if not key:
        raise StartFailed("The API key is missing, and the model does not start without it. Run site.yml again.")
    return key
