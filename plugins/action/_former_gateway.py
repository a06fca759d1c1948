"""What is left to stop of a gateway on a host that has left the group `llm_gateway`."""

from __future__ import annotations

from collections.abc import Sequence

from ..module_utils._contract.paths import GATEWAY_UNIT
from ..module_utils._contract.services import unit_of
from ..plugin_utils._changes.difference import unit_link
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import HostAction


class ActionModule(HostAction):
    def act(self, gateways: Sequence[Result]) -> Result:
        seen = None if self.host in self.gateway_names else self.glance()
        if not (seen and seen.is_gateway and self.has_left_gateways(seen.machine, gateways)):
            return {"links": [], "units": []}
        self.say("It has left the group `llm_gateway`, so its gateway stops.")
        return {"links": [unit_link(GATEWAY_UNIT)], "units": [unit_of("gateway", "s*")]}  # its service and its socket
