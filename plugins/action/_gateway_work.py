"""What has to be installed on a gateway. It fails on any error in the gateway's settings, before any change."""

from __future__ import annotations

from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._planner.gateway import installing, preparing
from ..plugin_utils._render.gateway import check_keys, gateway_code, settings_files
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.gateways import GatewayAction
from ..plugin_utils._types.host import read_host


class ActionModule(GatewayAction):
    def act(self) -> Result:
        if self.host not in self.gateway_names:
            return self.fail(
                ["It is not in the group `llm_gateway`, so no host would admit its gateway. Put it there."]
            )
        settings = self.settings_in(self.variables)
        found = self.describe(gateway_code(self.host, settings, runtime_digest()), settings)
        # Its plan has said all this, unless the role runs alone.
        problems = self.problems(self.host, self.variables, settings, found)
        if errors := [sentence(problem) for problem in problems if problem.severity == "error"]:
            return self.fail(errors)
        check_keys(settings, self.host)
        settings_files(settings)
        for problem in problems:
            self.say(f"Warning: {problem.message}")
        work = preparing(found, runtime_digest(), settings)
        if not found["has_python"]:
            bundle = Bundle.open(settings.bundle) if settings.bundle else None
            work = installing(work, read_host(self.host, self.survey(settings)), bundle, settings)
        replaced = found["models"] if found["is_nginx"] else {}
        return {"changed": False, "work": work, "forwarded_by_nginx": sorted(replaced)}
