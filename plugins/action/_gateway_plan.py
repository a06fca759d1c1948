"""Prints the plan of a gateway, and fails on any error in it. The task is delegated to the gateway."""

from __future__ import annotations

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils._contract.backends import read_backends
from ..module_utils._contract.distributions import Distribution
from ..module_utils._contract.survey import GatewayFacts
from ..module_utils._contract.users import user_changes
from ..plugin_utils._actions import Result, TaskFailed
from ..plugin_utils._core.problems import warning
from ..plugin_utils._gateways import GatewayAction
from ..plugin_utils._planner.gateway import to_do
from ..plugin_utils._render.gateway import gateway_url, table_js, users_of, with_default_user
from ..plugin_utils._report.gateway import render_gateway
from ..plugin_utils._report.table import sentence

_NEEDS_ROOT = "Only root can read its users and settings, so their changes are not shown. Run with `-K` for sudo."


class ActionModule(GatewayAction):
    def act(self, gateway: str) -> Result:
        variables, self.host = self.variables_of(gateway), gateway
        settings = self.settings_in(variables)
        table = table_js([], with_default_user(settings))
        try:
            found = _bare(table) if "llm_assume_gpus" in variables else self._describe(table)
        except (AnsibleError, TaskFailed):  # the host's own plan says why
            self.say("Warning: The gateway does not answer, so there is no plan for it.")
            return {"changed": False}
        removed = found["users"]["removed"] if found["users"] else []
        problems = self.problems(gateway, variables, settings, removed, read_backends(found["backends"]))
        problems += [] if found["users"] else [warning(None, "host", _NEEDS_ROOT)]
        changes = list(to_do(gateway, found, settings))
        if not (errors := [sentence(problem) for problem in problems if problem.severity == "error"]):
            users_of(settings, gateway)  # it refuses a gateway that has no key
        Display().display(render_gateway(gateway, gateway_url(gateway, settings), changes, problems))
        return self.fail(errors) if errors else {"changed": False}

    def _describe(self, table: str) -> GatewayFacts:
        """As root if sudo allows that, since a plan does not depend on it."""
        try:
            result = self.module("_gateway_plan", table=table)
        except AnsibleConnectionFailure:
            raise
        except (AnsibleError, TaskFailed):
            self._connection.become = None
            result = self.module("_gateway_plan", table=table)
        found: GatewayFacts = result["gateway"]
        return found


def _bare(table: str) -> GatewayFacts:
    return {
        "missing_packages": [],
        "js_module": Distribution.js_module,
        "unit": "",
        "is_enabled": False,
        "config": "",
        "backends": "",
        "users": user_changes("", table),
    }
