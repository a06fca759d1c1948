"""Sends the code that stays on the host."""

from __future__ import annotations

from ..plugin_utils._changes.runtime import runtime_arguments
from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    may_use_runtime = False

    def act(self, folder: str) -> Result:
        return self.call("apply.install_runtime", **runtime_arguments(folder))
