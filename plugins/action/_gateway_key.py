"""Has a gateway make its key pair, with the OpenSSL of our own Python. The task is delegated to the gateway."""

from __future__ import annotations

from ..plugin_utils._install.toolchain import relay_folder
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        return self.module("_gateway_key", python=relay_folder(self.settings_in(self.variables_of(gateway)).places))
