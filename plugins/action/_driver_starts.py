"""Starts the models that a change of driver has stopped, and fails unless each answers."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.starts import outcome_of

_WAY_BACK = "The later hosts are left as they are. To go back, name the earlier branch in `llm_driver_branch`."


class ActionModule(Action):
    def act(self, units: list[str]) -> Result:
        failures = outcome_of(self, units, self.call("apply.start_units", units=units)["began"])[0]
        return self.fail([*failures.values(), _WAY_BACK], changed=True) if failures else {"changed": True}
