"""Surveys a host of the lab that is outside this batch of the play. The task is delegated to it."""

from __future__ import annotations

from ..plugin_utils._planner.steps import check_settings
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import HostAction
from ..plugin_utils._run.record import Purpose


class ActionModule(HostAction):
    def act(self, host: str, purpose: Purpose) -> Result:
        settings, _, usable = check_settings(host, self.our_variables(self.held_by(host), purpose), applying=False)
        self.host = host
        return {"survey": self.survey(settings) if usable else None}
