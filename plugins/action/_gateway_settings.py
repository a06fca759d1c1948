"""Gives a running gateway its users and settings, before any host changes."""

from __future__ import annotations

from ..plugin_utils._render.gateway import settings_files
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, names: list[str]) -> Result:
        files = settings_files(self.settings_in(self.variables))
        return self.deploy({name: files[name] for name in names})
