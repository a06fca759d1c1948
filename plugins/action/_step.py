"""Takes up a host's step in this wave, unless that would take down the last replica of a name."""

from __future__ import annotations

from ..plugin_utils._changes.waves import names_at_risk
from ..plugin_utils._run.action import Action
from ..plugin_utils._run.record import HostRun, no_units, with_errors
from ..plugin_utils._types.problems import listed


class ActionModule(Action):
    _requires_connection = False

    def act(self, run: HostRun, wave: int) -> HostRun:
        idle: HostRun = {**run, "step": None, "units": no_units()}
        if (index := run["waves"][wave] if wave < len(run["waves"]) else None) is None:
            return idle
        step = run["work"]["steps"][index]
        others = [host for host in self.variables["ansible_play_batch"] if host != self.host] if wave else []
        for host, other in zip(others, map(self.record_of, others), strict=True):
            theirs = (one["replicas"] for one in other["work"]["steps"])
            if names := [n for one in theirs for n in names_at_risk(step["replicas"], one, other["failed_units"])]:
                message = f"It is left as it is, since the replica of {listed(names)} on {host} has failed."
                fix = f"Mend that, or change this host alone with `--limit {self.host}`."
                return with_errors({**idle, "waves": []}, [f"{message} {fix}"])
        return {**run, "step": index, "units": step}
