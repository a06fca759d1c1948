"""Fails a host for the errors that the table shows."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    _requires_connection = False

    def act(self, errors: int) -> Result:
        return self.failed_above(errors)
