"""Prints the plan of a gateway, and fails on any error in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.display import Display

from ..module_utils._contract.services import Code
from ..module_utils._contract.survey import GatewayFacts
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._config.settings import Settings
from ..plugin_utils._planner.gateway import bare, early_files, preparing, to_do
from ..plugin_utils._render.gateway import check_keys, gateway_code, gateway_url, users_of
from ..plugin_utils._report.gateway import render_gateway
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import TaskFailed
from ..plugin_utils._run.gateways import GatewayAction
from ..plugin_utils._run.record import new_run
from ..plugin_utils._types.problems import warning

_NEEDS_ROOT = "Only root can read its users, so their changes are not shown. Run with `-K` for sudo."


class ActionModule(GatewayAction):
    def act(self) -> Mapping[str, Any]:
        settings, is_assumed = self.settings_in(self.variables), "llm_assume_gpus" in self.variables
        code = gateway_code(self.host, settings, runtime_digest())
        try:
            found = bare(code, users_of(settings)) if is_assumed else self._facts(code, settings)
        except (AnsibleError, TaskFailed):  # the host's own plan says why
            self.say("Warning: The gateway does not answer, so there is no plan for it.")
            return new_run()
        problems = self.problems(settings, found)
        problems += [] if found["users"] else [warning(None, "host", _NEEDS_ROOT)]
        changes = list(to_do(found, code, settings))
        if not (errors := [sentence(problem) for problem in problems if problem.severity == "error"]):
            check_keys(settings, self.host)
        Display().display(render_gateway(self.host, gateway_url(self.host, settings), changes, problems))
        if errors:
            return self.fail(errors)
        is_current = not (changes or preparing(found, runtime_digest(), settings)["summary"])
        early = early_files(found, code, settings)
        planned = {"facts": found, "is_current": is_current, "is_connected": False, "early_files": early}
        return {**new_run(), "gateway": None if is_assumed else planned}

    def _facts(self, code: Code, settings: Settings) -> GatewayFacts:
        """As root if sudo allows that, since a plan does not depend on it."""
        try:
            return self.describe(code, settings)
        except AnsibleConnectionFailure:
            raise
        except (AnsibleError, TaskFailed):
            self._connection.become = None
            return self.describe(code, settings)
