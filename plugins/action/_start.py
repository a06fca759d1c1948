"""Starts units, and does not wait for them."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.record import HostRun


class ActionModule(Action):
    def act(self, run: HostRun) -> Result:
        units = run["units"]["start"]
        began = self.call("apply.start_units", units=units)["began"] if units and not self._task.check_mode else 0
        return {**run, "changed": bool(units), "began": began}
