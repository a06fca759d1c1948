"""Says in which wave a host takes each of its steps, so that a replica of each name stays up."""

from __future__ import annotations

from ..plugin_utils._changes.waves import waves_of
from ..plugin_utils._run.action import Action
from ..plugin_utils._run.record import HostRun


class ActionModule(Action):
    _requires_connection = False

    def act(self, run: HostRun) -> HostRun:
        own = [step["replicas"] for step in run["work"]["steps"]]
        # A host that takes nothing down goes first, whatever the others do.
        hosts = self.variables["ansible_play_batch"] if any(one["down"] for one in own) else []
        others = {host: [step["replicas"] for step in self.record_of(host)["work"]["steps"]] for host in hosts}
        waves = waves_of({**{host: steps for host, steps in others.items() if steps}, self.host: own})[self.host]
        return {**run, "waves": [waves.index(n) if n in waves else None for n in range(waves[-1] + 1)]}
