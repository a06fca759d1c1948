"""Gets a gateway's certificate, and says which hosts may lack it. The task is delegated to the gateway."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._contract.services import trusted_file
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._render.gateway import gateway_code
from ..plugin_utils._run.action import Result, TaskFailed
from ..plugin_utils._run.agents import Certificates
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        planned = self.record_of(gateway)["gateway"]
        found: Mapping[str, Any] = (
            planned["facts"] if planned and planned["facts"]["certificate"] else self._ask(gateway)
        )
        hosts = [name for name in sorted(self.all_hosts) if name == gateway or self.has_list(name)]
        agents = {name: agent for name in hosts if (agent := self.record_of(name)["agent"])}
        trusting = {
            name: agent
            for name, agent in agents.items()
            if not agent["port"] or agent["trusted"].get(trusted_file(gateway)) == found["certificate"]
        }
        own: Certificates = {
            "certificate": found["certificate"],
            "known": found["hosts"],
            "is_nginx": found["is_nginx"],
            "trusting": trusting,
            "ask": [name for name in hosts if name not in trusting],
        }
        return {**own, "changed": found.get("changed", False)}

    def _ask(self, gateway: str) -> Result:
        code = gateway_code(gateway, self.settings_in(self.held_by(gateway)), runtime_digest())
        try:
            return self.call("service.gateway_key", code=code)
        except AnsibleConnectionFailure:
            if gateway == self.host:
                raise
            message = f"The gateway on {gateway} does not answer, so the models that have moved stay here too."
            raise TaskFailed({"msg": message}) from None
