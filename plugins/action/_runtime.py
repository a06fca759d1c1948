"""Sends the code that stays on the host."""

from __future__ import annotations

from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.runtime import runtime_arguments


class ActionModule(Action):
    def act(self, folder: str) -> Result:
        return self.module("_runtime", **runtime_arguments(folder))
