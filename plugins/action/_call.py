"""Calls a function on the host, with the task's other arguments."""

from __future__ import annotations

from typing import Any

from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    def act(self, function: str, **arguments: Any) -> Result:
        return self.call(function, **arguments)
