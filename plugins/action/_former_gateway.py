"""What to stop on a host that is a gateway, and has left the group `llm_gateway`."""

from __future__ import annotations

from ..module_utils._contract.paths import GATEWAY_UNIT
from ..module_utils._contract.services import unit_of
from ..plugin_utils._changes.difference import unit_link
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import PlanningAction


class ActionModule(PlanningAction):
    def act(self) -> Result:
        seen = self.glance()
        if not (seen and seen.is_gateway and self.has_left_gateways(seen.machine)):
            return {"changed": False, "links": [], "units": []}
        self.say("It has left the group `llm_gateway`, so its gateway stops.")
        units = [unit_of("gateway", "s*")]  # its service and its socket
        return {"changed": False, "links": [unit_link(GATEWAY_UNIT)], "units": units}
