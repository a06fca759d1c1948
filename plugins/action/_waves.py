"""Says when a host takes each of its steps, or stops one that would take down the last replica of a name."""

from __future__ import annotations

from ..module_utils._contract.work import ReplicaChanges
from ..plugin_utils._changes.waves import names_at_risk, waves_of
from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._types.problems import listed


class ActionModule(Action):
    _requires_connection = False

    def act(self, step: int | None = None) -> Result:
        own: list[ReplicaChanges] = self.variables["_serve_replicas"]
        if step is not None:
            return self._check(own[step])
        # A host that takes nothing down goes first, whatever the others do.
        hosts = self._others() if any(one["down"] for one in own) else {}
        waves = waves_of({**hosts, self.host: own})[self.host]
        return {"changed": False, "steps": [waves.index(n) if n in waves else None for n in range(waves[-1] + 1)]}

    def _others(self) -> dict[str, list[ReplicaChanges]]:
        everyone, hosts = self.variables["hostvars"], self.variables["ansible_play_batch"]
        return {host: steps for host in hosts if host != self.host and (steps := everyone[host].get("_serve_replicas"))}

    def _check(self, step: ReplicaChanges) -> Result:
        for host, steps in self._others().items():
            failed = self.variables["hostvars"][host].get("_serve_outcome", {}).get("failed_units", [])
            if names := [name for other in steps for name in names_at_risk(step, other, failed)]:
                fix = f"Mend that, or change this host alone with `--limit {self.host}`."
                return self.fail(
                    [f"It is left as it is, since the replica of {listed(names)} on {host} has failed. {fix}"]
                )
        return {"changed": False}
