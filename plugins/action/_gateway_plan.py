"""Prints the plan of a gateway, and fails on any error in it. The task is delegated to the gateway."""

from __future__ import annotations

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils._contract.services import Code
from ..module_utils._contract.survey import GatewayFacts
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._planner.gateway import bare, has_new_settings, to_do
from ..plugin_utils._render.gateway import check_keys, gateway_code, gateway_url, users_of
from ..plugin_utils._report.gateway import render_gateway
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result, TaskFailed
from ..plugin_utils._run.gateways import GatewayAction
from ..plugin_utils._types.problems import warning

_NEEDS_ROOT = "Only root can read its users, so their changes are not shown. Run with `-K` for sudo."


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        variables, self.host = self.variables_of(gateway), gateway
        settings = self.settings_in(variables)
        code = gateway_code(gateway, settings, runtime_digest())
        try:
            found = bare(code, users_of(settings)) if "llm_assume_gpus" in variables else self._facts(code, settings)
        except (AnsibleError, TaskFailed):  # the host's own plan says why
            self.say("Warning: The gateway does not answer, so there is no plan for it.")
            return {"changed": False, "has_new_settings": False}
        problems = self.problems(gateway, variables, settings, found)
        problems += [] if found["users"] else [warning(None, "host", _NEEDS_ROOT)]
        changes = list(to_do(found, code, settings))
        if not (errors := [sentence(problem) for problem in problems if problem.severity == "error"]):
            check_keys(settings, gateway)
        Display().display(render_gateway(gateway, gateway_url(gateway, settings), changes, problems))
        return (
            self.fail(errors) if errors else {"changed": False, "has_new_settings": has_new_settings(found, settings)}
        )

    def _facts(self, code: Code, settings: Settings) -> GatewayFacts:
        """As root if sudo allows that, since a plan does not depend on it."""
        try:
            return self.describe(code, settings)
        except AnsibleConnectionFailure:
            raise
        except (AnsibleError, TaskFailed):
            self._connection.become = None
            return self.describe(code, settings)
