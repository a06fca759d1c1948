"""The launcher of an on-demand model. systemd starts it for a connection, and it ends soon after its engine has."""

from __future__ import annotations

import argparse
import math
import os
import select
import signal
import socket
import time
from pathlib import Path

from .._contract.events import ASLEEP, DRAINING, FAILURE_PREFIX, KEY_IGNORED, LENT_RETRY_SECONDS, UNLOADING
from .._contract.run_folder import CHECK, RunFolder
from .._system.systemd import notify
from . import record
from .backoff import pause_after
from .cards import Obstacle
from .gate import Gate
from .hang_check import HangCheck
from .lending import Lent, check_loans
from .loader import Loader
from .neighbours import GATE, LONGEST_STAY, Neighbours
from .peer_link import PeerLink
from .proxy import Proxy, turn_away
from .proxy_config import HEADER_SECONDS
from .questions import BadAnswer
from .replies import OwnReplies, Reply, error_reply
from .status import StartFailed, report

SOCKET = 3  # the descriptor that systemd passes
_LINGER_SECONDS = 2  # since a look is often followed by a request
_LAST_CALL_SECONDS = HEADER_SECONDS + 1  # by then, each client that a closing proxy took has shown its key
_OBSTACLE_SECONDS = 3
_SHORTEST_STAY, _STAY_IN_LOADS = 5, 3
_PAUSE_IN_LOADS = 0.15  # between two requests, a model still counts as busy for this long


class _Ended(BaseException):
    pass


class _GivenUp(BaseException):
    """All its clients have left before its turn came."""


def serve_on_demand(options: argparse.Namespace) -> int:
    folder, listener = RunFolder(Path(os.environ["RUNTIME_DIRECTORY"])), socket.socket(fileno=SOCKET)
    listener.setblocking(False)
    try:
        _Launcher(options, listener, folder).run()
    except StartFailed as failure:
        report(str(failure), FAILURE_PREFIX)
        folder.note_failure(str(failure))
        folder.clear(folder.requests())
        turn_away(listener, _load_failed(options, str(failure), 0), _LINGER_SECONDS)
    return 0


def _load_failed(options: argparse.Namespace, cause: str, pause: float) -> Reply:
    return error_reply(503, "model_load_failed", f"{options.model} cannot be loaded. {cause}", math.ceil(pause))


class _Launcher:
    def __init__(self, options: argparse.Namespace, listener: socket.socket, folder: RunFolder) -> None:
        self._options, self._folder, self._totals = options, folder, record.read_totals()
        self._has_client = bool(select.select([listener], [], [], 0)[0])
        self._by_hand = not self._has_client and not folder.requests()  # as by `systemctl start`
        self._deadline = math.inf
        self._neighbours = Neighbours(options, self._check_still_wanted)
        self._loader = Loader(options, self._neighbours, PeerLink([], 0, 0), self._check_not_ended)
        self._gate = Gate(folder.path / GATE, OwnReplies(options, self._loader.key), self._neighbours.note_use)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        self._proxy = Proxy(options, listener, folder.path)

    def _stop(self, *_: object) -> None:
        self._deadline = min(self._deadline, time.monotonic() + self._options.drain_timeout)

    def _check_not_ended(self) -> None:
        if self._deadline < math.inf:
            self._proxy.close()
        if self._proxy.has_ended() or time.monotonic() > self._deadline:
            raise _Ended
        # While nginx waits for its last connections, new clients wait for the next launcher.
        if time.monotonic() > self._proxy.closed_at + _LAST_CALL_SECONDS and self._gate.is_unused():
            raise _Ended

    def _is_wanted(self) -> bool:
        return self._gate.has_waiting or self._by_hand or bool(self._folder.requests())

    def _check_still_wanted(self) -> None:
        self._check_not_ended()
        check_loans(self._options.cards)
        if not self._is_wanted():
            raise _GivenUp

    def run(self) -> None:
        self._gate.last_contact = time.monotonic() if self._has_client else 0
        self._gate.start(self._proxy.ended_requests)
        notify("STATUS", ASLEEP)
        notify("READY", 1)
        try:
            while True:
                self._check_not_ended()
                if self._is_wanted():
                    if not self._refuse_after_failures():
                        self._take_turn()
                    continue
                if time.monotonic() - self._gate.last_contact > _LINGER_SECONDS:
                    self._proxy.close_if_unused()
                self._gate.wait(0.02 if self._proxy.is_closing else 0.2)
        except _Ended:
            message = f"{self._options.model} was stopped before it had loaded. Try again."
            self._gate.refuse_waiting(error_reply(503, "model_unavailable", message, 1))
        finally:
            self._proxy.end()

    def _refuse_after_failures(self) -> bool:
        """The first failure costs no pause, so that the request after a killed load is answered."""
        failure = None if self._by_hand else self._folder.failure()
        if not failure or self._folder.requests():
            return False
        if failure.cause.startswith(KEY_IGNORED):  # each load would open the engine's own port to every account
            self._gate.refuse_waiting(_load_failed(self._options, failure.cause, 0))
            return True
        if failure.in_a_row < 2:
            return False
        if (left := failure.time + pause_after(failure.in_a_row - 1) - time.monotonic()) > 0:
            self._gate.refuse_waiting(_load_failed(self._options, failure.cause, left))
        return left > 0

    def _take_turn(self) -> None:
        requests, loaded, failure = self._folder.requests(), False, None
        crashed = self._folder.path / "crashed"
        try:
            self._load(asks=bool(requests) or not self._totals.answered)
            loaded = True
            if requests != {CHECK} or self._gate.has_waiting:
                self._folder.clear(requests)
                requests = set()
                self._serve()
            else:
                self._loader.write_record()
        except _GivenUp:
            pass
        except Lent as loan:
            self._refuse_for(loan)
            requests = self._folder.requests()
        except (StartFailed, Obstacle) as found:
            failure = found
        finally:
            self._by_hand = False
            self._gate.shut()
            self._loader.unload()
        if failure:
            report(str(failure), FAILURE_PREFIX)
            self._totals.failures += 1
            self._totals.answered &= not isinstance(failure, BadAnswer)
            if not loaded or self._folder.requests():
                self._fail(self._loader.explained(str(failure), has_served=loaded))
                requests = self._folder.requests()
            elif crashed.exists():  # twice in a row, so it is not merely asleep
                self._folder.note_failure(self._loader.explained(str(failure), has_served=True))
        if loaded:
            crashed.touch() if failure else crashed.unlink(missing_ok=True)
        record.write_totals(self._totals)
        notify("STATUS", ASLEEP)
        self._folder.clear(requests)

    def _refuse_for(self, loan: Lent) -> None:
        wait = math.ceil(loan.until - time.time()) if loan.until else LENT_RETRY_SECONDS
        self._gate.refuse_waiting(error_reply(503, "model_lent", f"{self._options.model} is away. {loan}", wait))
        self._folder.lent_file.touch()
        if not loan.is_sure:
            self._proxy.close()

    def _finish_requests(self) -> None:
        deadline = time.monotonic() + self._options.drain_timeout
        report(f"{DRAINING} for a loan")
        while not self._gate.shut() and time.monotonic() < deadline and self._loader.engine.is_alive():
            self._check_not_ended()
            self._gate.wait(0.05)

    def _load(self, *, asks: bool) -> None:
        self._totals.answered = not asks
        self._loader.load(patience=_OBSTACLE_SECONDS, asks=asks)
        self._folder.failure_file.unlink(missing_ok=True)
        self._totals.answered = True
        self._totals.loads += 1
        self._totals.load_seconds += self._loader.seconds

    def _fail(self, cause: str) -> None:
        self._folder.note_failure(cause)
        self._gate.refuse_waiting(_load_failed(self._options, cause, 0))
        self._proxy.has_ended()  # raises if it is the proxy that failed
        self._proxy.close()  # systemd builds the device filter only when it starts the unit

    def _serve(self) -> None:
        """Until it has been idle, or a neighbour needs its neighbours, and no request is running."""
        gate, options, loader = self._gate, self._options, self._loader
        loaded = time.monotonic()
        gate.note_use()
        gate.open(loader.engine.is_alive)
        loader.write_record()
        record.write_totals(self._totals)
        stay = min(max(_STAY_IN_LOADS * loader.seconds, _SHORTEST_STAY), LONGEST_STAY)
        asked_at = None
        with HangCheck(loader, options.hang_timeout, is_on_cards=bool(options.cards)) as hang_check:
            while True:
                self._check_not_ended()
                loader.live(0)
                hang_check.check()
                try:
                    check_loans(options.cards)
                except Lent:
                    self._finish_requests()
                    raise
                if requests := self._folder.requests():
                    loader.probe.ask(options.timeout)
                    gate.note_use()
                    self._folder.clear(requests)
                now = time.monotonic()
                idle = 0 if gate.is_busy else now - gate.last_use
                asked_at = (asked_at or now) if self._neighbours.is_asked_to_leave() else None
                yields = asked_at and (now - loaded > stay or idle > _PAUSE_IN_LOADS * loader.seconds)
                if not yields and not 0 < options.idle_timeout < idle:
                    gate.open(loader.engine.is_alive)
                elif gate.shut():
                    break
                gate.wait(0.02 if asked_at or self._proxy.is_closing else 0.25)
        report(UNLOADING + ("as its room is needed" if asked_at else f"after {options.idle_timeout} s with no request"))
        if asked_at:
            loader.unload()
            self._totals.evictions += 1
            self._totals.eviction_seconds += time.monotonic() - asked_at
