"""Fails a host with the errors that earlier tasks have put off."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result
from ..plugin_utils._run.record import HostRun


class ActionModule(Action):
    _requires_connection = False

    def act(self, run: HostRun) -> Result:
        errors = [*run["errors"], *(f"After the rollback, {cause}" for cause in run["failures"].values())]
        return self.fail(errors) if errors else self.failed_above(run["lab_errors"], of="the lab")
