"""Gets a gateway's certificate, and says which hosts may lack it. The task is delegated to the gateway."""

from __future__ import annotations

from ansible.errors import AnsibleConnectionFailure

from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._render.gateway import gateway_code
from ..plugin_utils._run.action import Result, TaskFailed
from ..plugin_utils._run.certificates import certificates
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        planned = self.record_of(gateway)["gateway"]
        if planned and not (own := certificates(self, gateway, planned["facts"]))["ask"]:  # nothing can have changed
            return {**own}
        found = self._ask(gateway)
        return {**certificates(self, gateway, found), "changed": found.get("changed", False)}

    def _ask(self, gateway: str) -> Result:
        code = gateway_code(gateway, self.settings_in(self.held_by(gateway)), runtime_digest())
        try:
            return self.call("service.gateway_key", code=code)
        except AnsibleConnectionFailure:
            if gateway == self.host:
                raise
            message = f"The gateway on {gateway} does not answer, so the models that have moved stay here too."
            raise TaskFailed({"msg": message}) from None
