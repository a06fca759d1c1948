"""Surveys a host of the lab that is outside this batch of the play. The task is delegated to it."""

from __future__ import annotations

import json

from ..plugin_utils._planner.steps import check_settings
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import PlanningAction


class ActionModule(PlanningAction):
    def act(self, host: str, bundling: bool = False) -> Result:
        settings, _, usable = check_settings(
            host, self.our_variables(self.held_by(host), bundling=bundling), applying=False
        )
        self.host = host
        return {"changed": False, "survey": json.dumps(self.survey(settings)) if usable else None}
