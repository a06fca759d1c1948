"""Sends the controller's NVML bindings along with the module."""

from __future__ import annotations

import contextlib
from typing import Any

from ..plugin_utils._install.packages import MissingPackage, nvml_source
from ..plugin_utils._run.action import Action, Result


class ActionModule(Action):
    def act(self, **arguments: Any) -> Result:
        with contextlib.suppress(MissingPackage):  # the host may have its own
            arguments["_nvml_source"] = nvml_source()
        return self.module("gpu_facts", **arguments)
