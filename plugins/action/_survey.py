"""Begins a host's record with all that its plan needs to know of it."""

from __future__ import annotations

from ..plugin_utils._config.settings import LISTS
from ..plugin_utils._planner.steps import check_settings
from ..plugin_utils._run.hosts import HostAction
from ..plugin_utils._run.record import HostRun, Purpose, new_run
from ..plugin_utils._types.problems import BadInput


class ActionModule(HostAction):
    def act(self, purpose: Purpose) -> HostRun:
        run: HostRun = {**new_run(purpose), "gateway": self.record_of(self.host)["gateway"]}
        run["compares"] = purpose != "bundle" and len(self.all_hosts) > 1
        run["has_others"] = "llm_lab_models" in self.variables or (run["compares"] and bool(self.gateway_names))
        run["unknown_gateways"] = self.unknown_gateways() if run["compares"] else []
        if not any(name in self.variables for name in LISTS):
            return run
        try:
            variables = self.our_variables(self.variables, purpose)
        except BadInput:  # the plan reports it
            return run
        settings, _, usable = check_settings(self.host, variables, applying=purpose == "site")
        spans = purpose != "bundle" and any(spec.spans for spec in settings.possible_models)
        survey = self.survey(settings) if usable else None
        return {**run, "survey": survey, "spans": spans, "has_others": run["has_others"] or spans}
