"""Runs an always-on model's engine as its child, inside the model's unit. It is never on the data path."""

from __future__ import annotations

import argparse
import signal
import time

from .._contract.events import FAILURE_PREFIX, KEY_IGNORED, KEY_IGNORED_STATUS, PAUSING
from .._system.systemd import notify
from .backoff import Backoff
from .cards import Obstacle
from .drain import drain
from .hang_check import HangCheck
from .lending import Lent, check_loans, check_people, is_lendable, nudge_the_agent
from .loader import Loader
from .neighbours import Neighbours
from .peer_link import NodeLent, NodeStops, PeerLink
from .status import StartFailed, allow, report

_STABLE_SECONDS = 600  # of serving, after which earlier failures no longer count
_LOOK_SECONDS, _UNSURE_SECONDS = 0.1, 60


class _Stopped(BaseException):
    pass


def _stop(*_: object) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    raise _Stopped


def launch(options: argparse.Namespace) -> int:
    backoff, neighbours = Backoff(), Neighbours(options)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    try:
        neighbours.reserve()
        if backoff.engine_failure and backoff.failures > 1:  # the first restart is at once
            report(f"{PAUSING}{backoff.pause} s, after {backoff.failures} failures. {backoff.engine_failure}")
            allow(backoff.pause)
            time.sleep(backoff.pause)
        if backoff.engine_failure.startswith(KEY_IGNORED):  # a unit without RestartPreventExitStatus comes back here
            raise StartFailed(backoff.engine_failure)
        while True:
            _serve(options, backoff, neighbours)
    except _Stopped:
        backoff.forget()
        backoff.show(None)
        return 0
    except (StartFailed, Obstacle) as failure:
        backoff.note(str(failure) if isinstance(failure, StartFailed) else "")
        report(str(failure), FAILURE_PREFIX)
        return KEY_IGNORED_STATUS if str(failure).startswith(KEY_IGNORED) else 1


def _serve(options: argparse.Namespace, backoff: Backoff, neighbours: Neighbours) -> None:
    """Returns when its cards are back from a loan."""
    peer_link = PeerLink(options.nodes, options.rank, options.link_port)
    loader = Loader(options, neighbours, peer_link)
    try:
        _meet(peer_link, options, backoff)
        loader.load(patience=backoff.pause)
        _watch(options, loader, backoff, peer_link)
    except Lent as loan:
        backoff.show(None)
        _step_aside(loan, options, loader, peer_link)
    except StartFailed as failure:
        loader.unload()  # first, for the end of its log
        backoff.show(loader.explained(str(failure), has_served=bool(loader.status)))
        raise
    finally:
        loader.unload()


def _meet(peer_link: PeerLink, options: argparse.Namespace, backoff: Backoff) -> None:
    try:
        # At first, another node may wait for a neighbour of its own to load.
        peer_link.meet(60 if backoff.failures else options.timeout)
    except Obstacle as obstacle:
        backoff.show(str(obstacle))
        raise


def _watch(options: argparse.Namespace, loader: Loader, backoff: Backoff, peer_link: PeerLink) -> None:
    ready, patience = time.monotonic(), 0 if peer_link.is_worker else options.hang_timeout
    try:
        backoff.show(None)
        notify("READY", 1)
        nudge_the_agent()
        peer_link.announce_ready()
        loader.write_record()
        with HangCheck(loader, patience, is_on_cards=bool(options.cards)) as hang_check:
            while True:
                loader.live(_LOOK_SECONDS if is_lendable(options.cards) else 0.5)
                check_loans(options.cards)
                hang_check.check()
                if backoff.failures and time.monotonic() - ready > _STABLE_SECONDS:
                    backoff.forget()
    except (_Stopped, NodeStops, Lent) as cause:
        if not peer_link.is_worker:
            drain(loader, options.port, options.drain_timeout)
        elif not isinstance(cause, NodeLent):
            peer_link.wait_for_the_head(options.drain_timeout, cause if isinstance(cause, Lent) else None)
        raise


def _step_aside(loan: Lent, options: argparse.Namespace, loader: Loader, peer_link: PeerLink) -> None:
    """Its unit counts as started meanwhile, or all that is ordered after it would wait for days."""
    said, told_at, unsure_since = "", 0.0, time.monotonic()
    current: Lent | None = loan
    while current:
        is_ours_to_tell = not (peer_link.is_worker and isinstance(current, NodeLent))
        if is_ours_to_tell and time.monotonic() - told_at > 1:
            peer_link.announce_loan(current.until)
            told_at = time.monotonic()
        if str(current) != said:
            loader.end_engine()
            report(said := str(current))
            notify("READY", 1)
            nudge_the_agent()
        unsure_since = time.monotonic() if current.is_sure else unsure_since
        if time.monotonic() - unsure_since > _UNSURE_SECONDS:
            raise Obstacle("It starts anew, to learn whose process is on its card.")
        time.sleep(0.5 if current.until else 1)  # without a time, it may have to ask the driver
        current = _still_lent(current, options, peer_link)
    report("Its cards are back")
    nudge_the_agent()


def _still_lent(last: Lent, options: argparse.Namespace, peer_link: PeerLink) -> Lent | None:
    elsewhere = last if isinstance(last, NodeLent) else None
    try:
        peer_link.check()
    except NodeLent as heard:
        elsewhere = heard if elsewhere else None  # else it is the head's echo
    except Obstacle:
        return None  # they all meet anew, and whichever is still lent says so then
    try:
        check_people(options.cards, is_on_demand=False)
    except Lent as own:
        return own
    return elsewhere
