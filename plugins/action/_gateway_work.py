"""What has to be installed on a gateway. It fails on any error in the gateway's settings, before any change."""

from __future__ import annotations

import json

from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._planner.gateway import installing, preparing
from ..plugin_utils._render.gateway import check_keys, gateway_code, settings_files
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.gateways import GatewayAction
from ..plugin_utils._run.record import GatewayRun, HostRun, no_work
from ..plugin_utils._types.host import read_host
from ..plugin_utils._types.problems import BadInput


class ActionModule(GatewayAction):
    def act(self) -> HostRun:
        if self.host not in self.gateway_names:
            raise BadInput("It is not in the group `llm_gateway`, so no host would admit its gateway. Put it there.")
        run = self.record_of(self.host)
        if run["gateway"] and run["gateway"]["is_current"]:
            return {**run, "work": no_work()}
        settings = self.settings_in(self.variables)
        found = self.describe(gateway_code(self.host, settings, runtime_digest()), settings)
        for problem in self.problems(settings, found):  # its plan has said all this, unless the role runs alone
            if problem.severity == "error":
                raise BadInput(sentence(problem))
            self.say(f"Warning: {problem.message}")
        check_keys(settings, self.host)
        settings_files(settings)
        work = preparing(found, runtime_digest(), settings)
        if not found["has_python"]:
            bundle = Bundle.open(settings.bundle) if settings.bundle else None
            work = installing(work, read_host(self.host, json.loads(self.survey(settings))), bundle, settings)
        gateway: GatewayRun = {"facts": found, "is_current": False, "is_connected": False, "early_files": []}
        return {**run, "work": work, "gateway": gateway}
