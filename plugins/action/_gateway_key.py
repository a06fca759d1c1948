"""Gets a gateway's certificate, and says which hosts may lack it. The task is delegated to the gateway."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ..module_utils._contract.services import AgentFacts, trusted_file
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._render.gateway import gateway_code
from ..plugin_utils._run.action import Result, TaskFailed
from ..plugin_utils._run.agents import Certificates
from ..plugin_utils._run.gateways import GatewayAction


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        hosts = [name for name in sorted(self.all_hosts) if name == gateway or self.has_list(name)]
        planned = self.record_of(gateway)["gateway"]
        found: Mapping[str, Any] = planned["facts"] if planned else {"certificate": ""}
        if len(self._trusting(hosts, gateway, found["certificate"])) < len(hosts):  # else nothing can have changed
            found = self._ask(gateway)
        trusting = self._trusting(hosts, gateway, found["certificate"])
        own: Certificates = {
            "certificate": found["certificate"],
            "known": found["hosts"],
            "is_nginx": found["is_nginx"],
            "trusting": trusting,
            "ask": [name for name in hosts if name not in trusting],
        }
        return {**own, "changed": found.get("changed", False)}

    def _trusting(self, hosts: list[str], gateway: str, certificate: str) -> dict[str, AgentFacts]:
        agents = {name: agent for name in hosts if certificate and (agent := self.record_of(name)["agent"])}
        file = trusted_file(gateway)
        return {name: one for name, one in agents.items() if not one["port"] or one["trusted"].get(file) == certificate}

    def _ask(self, gateway: str) -> Result:
        code = gateway_code(gateway, self.settings_in(self.held_by(gateway)), runtime_digest())
        try:
            return self.call("service.gateway_key", code=code)
        except AnsibleConnectionFailure:
            if gateway == self.host:
                raise
            message = f"The gateway on {gateway} does not answer, so the models that have moved stay here too."
            raise TaskFailed({"msg": message}) from None
