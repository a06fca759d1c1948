"""Sends the code that stays on the host."""

from __future__ import annotations

import base64

from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.runtime import runtime_archive, runtime_digest


class ActionModule(Action):
    def act(self, folder: str) -> Result:
        archive = base64.b64encode(runtime_archive()).decode()
        return self.module("_runtime", folder=folder, digest=runtime_digest(), archive=archive)
