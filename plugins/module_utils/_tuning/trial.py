"""One trial: the engine is loaded with other settings, probed as at any start, measured and ended."""

from __future__ import annotations

import argparse
import os
import signal
from pathlib import Path
from typing import Callable

from .._contract.tuning import Measured, TrialSpec, unmeasured
from .._launcher import record
from .._launcher.cards import Obstacle
from .._launcher.lending import Lent
from .._launcher.loader import Loader
from .._launcher.neighbours import Neighbours
from .._launcher.peer_link import PeerLink
from .._launcher.process import EngineProcess
from .._launcher.status import StartFailed
from .._system.files import read_fields
from .workload import Load

_OBSTACLE_SECONDS = 3
_LEAST_SECONDS, _MOST_SECONDS, _SHARE_OF_A_LOAD = 2, 30, 0.2


def run_trial(own: argparse.Namespace, trial: TrialSpec, tell: Callable[[str], None]) -> Measured:
    changed = {"engine": trial["argv"], "address": "127.0.0.1", "port": trial["port"], "needs": trial["needs"]}
    options = argparse.Namespace(**{**vars(own), **changed, "claims": list(trial["claims"].items())})
    options.p2p_fallback = options.p2p_fallback and record.hung_with_p2p(options.cards)  # a hang is tried only once
    os.environ.update(trial["env"])
    for name in trial["unset"]:
        os.environ.pop(name, None)
    neighbours = Neighbours(options)
    loader, found = Loader(options, neighbours, PeerLink([], 0, 0)), unmeasured()
    try:
        neighbours.reserve()
        loader.load(patience=_OBSTACLE_SECONDS)
        load = Load(loader.probe, options.model, options.probe)
        tell("measuring")
        worth = min(max(_SHARE_OF_A_LOAD * loader.seconds, _LEAST_SECONDS), _MOST_SECONDS)
        found = load.measure(trial["workload"], trial["cut_after"], worth)
        if found["seconds"] < trial["answers_below"]:
            tell("comparing answers")
            found["answers"] = load.greedy_answers(trial["cut_after"] if found["is_cut"] else trial["seconds"])
        if stress := trial["stress"]:
            tell("filling every slot")
            load.fill(stress[0], stress[1], trial["seconds"])
            loader.probe.ask(options.timeout)
        loader.live(0)
        found["memory"] = _memory(loader.engine, options.cards)
    except (StartFailed, Obstacle, Lent) as failure:
        verdict = (loader.status and _death(loader)) or str(failure)
        loader.unload()
        found = unmeasured(loader.explained(verdict, has_served=False))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        loader.unload()
    return {**found, "load_seconds": loader.seconds}


def _death(loader: Loader) -> str | None:
    """It says more than a broken connection."""
    try:
        loader.live(0.5)
    except StartFailed as death:
        return str(death)
    return None


def _memory(engine: EngineProcess, cards: list[str]) -> int | None:
    if cards:
        return int(max(filter(None, record.memory_of(engine, cards).values()), default=0)) or None
    owned = [path for path in Path("/proc").glob("[0-9]*") if engine.owns(int(path.name))]
    return sum(int(read_fields(path / "status", ":").get("VmHWM", "0").split()[0]) for path in owned) * 1024 or None
