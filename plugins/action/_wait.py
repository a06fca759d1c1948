"""Waits until each unit that was started has answered or failed."""

from __future__ import annotations

from ..module_utils._contract.paths import unit_name
from ..module_utils._contract.work import StepWork
from ..plugin_utils._run.action import Action
from ..plugin_utils._run.record import HostRun
from ..plugin_utils._run.starts import outcome_of


class ActionModule(Action):
    def act(self, run: HostRun) -> HostRun:
        if not run["began"]:
            return run
        failures, lent = outcome_of(self, run["units"]["start"], run["began"])
        return {**_undecided(run, lent), "failures": failures}


def _undecided(run: HostRun, units: list[str]) -> HostRun:
    """They keep their last good units, with all that those need, and no other host lets go of its replica for them."""
    if not units:
        return run
    steps: list[StepWork] = [
        {**step, "awaited": [name for name in step["awaited"] if unit_name(name) not in units]}
        for step in run["work"]["steps"]
    ]
    urls = {name: url for name, url in run["urls"].items() if unit_name(name) not in units}
    return {**run, "work": {**run["work"], "steps": steps, "prune": []}, "urls": urls}
