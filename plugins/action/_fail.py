"""Fails a host with errors that earlier tasks have put off."""

from __future__ import annotations

from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    _requires_connection = False

    def act(self, errors: list[str], rollbacks: dict[str, str]) -> Result:
        return self.fail([*errors, *(f"After the rollback, {cause}" for cause in rollbacks.values())])
