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
from .loader import Loader
from .neighbours import Neighbours
from .peer_link import NodeStops, PeerLink
from .status import StartFailed, allow, report

_STABLE_SECONDS = 600  # of serving, after which earlier failures no longer count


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
        _serve(options, backoff, neighbours)
    except _Stopped:
        backoff.forget()
        backoff.show(None)
        return 0
    except (StartFailed, Obstacle) as failure:
        backoff.note(str(failure) if isinstance(failure, StartFailed) else "")
        report(str(failure), FAILURE_PREFIX)
        return KEY_IGNORED_STATUS if str(failure).startswith(KEY_IGNORED) else 1
    return 1


def _serve(options: argparse.Namespace, backoff: Backoff, neighbours: Neighbours) -> None:
    peer_link = PeerLink(options.nodes, options.rank, options.link_port)
    loader = Loader(options, neighbours, peer_link)
    # At first, another node may wait for a neighbour of its own to load.
    peer_link.meet(60 if backoff.failures else options.timeout)
    try:
        loader.load(patience=backoff.pause)
        try:
            backoff.show(None)
            notify("READY", 1)
            peer_link.announce_ready()
            loader.write_record()
            _watch(options, loader, backoff, is_worker=peer_link.is_worker)
        except _Stopped:
            if peer_link.is_worker:
                peer_link.wait_for_the_head(options.drain_timeout)
            else:
                drain(loader, options.port, options.drain_timeout)
            raise
    except StartFailed as failure:
        loader.unload()  # first, for the end of its log
        backoff.show(loader.explained(str(failure), has_served=bool(loader.status)))
        raise
    finally:
        loader.unload()


def _watch(options: argparse.Namespace, loader: Loader, backoff: Backoff, *, is_worker: bool) -> None:
    ready = time.monotonic()
    try:
        with HangCheck(loader, 0 if is_worker else options.hang_timeout, is_on_cards=bool(options.cards)) as hang_check:
            while True:
                loader.live(0.5)
                hang_check.check()
                if backoff.failures and time.monotonic() - ready > _STABLE_SECONDS:
                    backoff.forget()
    except NodeStops:
        drain(loader, options.port, options.drain_timeout)
        raise
