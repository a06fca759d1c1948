"""Gives a running gateway its users and settings, before any host changes. No fault of a model then holds them up."""

from __future__ import annotations

from ..plugin_utils._render.gateway import settings_files
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        self.host = gateway
        return self.deploy(settings_files(self.settings_in(self.variables_of(gateway))))
