"""Tells a running gateway its hosts, before a model leaves one. The task is delegated to the gateway."""

from __future__ import annotations

from collections.abc import Sequence

from ..module_utils._contract.services import HOSTS_FILE
from ..plugin_utils._render.services import stored
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.agents import AgentsAction, answers_by_host
from ..plugin_utils._run.certificates import Certificates


class ActionModule(AgentsAction):
    def act(self, gateway: str, own: Certificates, asked: Sequence[Result]) -> Result:
        if own["is_nginx"]:
            message = f"The gateway on {gateway} is of an earlier release, so the models that have moved stay here too."
            return self.fail([f"{message} Run site.yml for both."])
        hosts = list(self.hosts_for(gateway, own, answers_by_host(own, asked)))
        return self.deploy({HOSTS_FILE: stored(hosts=hosts)})
