"""Deploys the agent as its host's plan describes it."""

from __future__ import annotations

from ..module_utils._contract.services import ServiceSpec
from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    def act(self, spec: ServiceSpec) -> Result:
        return self.call(
            "_service", self.settings("prefix").prefix, {"spec": spec, "check_mode": self._task.check_mode}
        )
