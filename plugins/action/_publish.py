"""Tells people and Prometheus where a host's models answer."""

from __future__ import annotations

from ..plugin_utils._run.action import Result
from ..plugin_utils._run.certificates import certificates
from ..plugin_utils._run.file_sd import write_targets
from ..plugin_utils._run.hosts import HostAction
from ..plugin_utils._run.record import HostRun


class ActionModule(HostAction):
    _requires_connection = False

    def act(self, run: HostRun) -> Result:
        targets = run["targets"]
        changed = targets is not None and write_targets(self, targets, check_mode=self._task.check_mode)
        for name, url in run["urls"].items():
            self.say(f"{name} answers at {url}")
        if (gateway := run["gateway"]) and gateway["is_current"]:
            run["gateway"] = {**gateway, "is_connected": not certificates(self, self.host, gateway["facts"])["ask"]}
        has_more = run["leaving"] or run["is_former_gateway"] or self.host in self.gateway_names
        return {**run, "changed": changed, "is_done": True, "is_finished": not has_more}
