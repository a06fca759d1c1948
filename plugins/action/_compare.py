"""Checks the hosts' plans against each other. It runs once, so an error stops every host."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ansible.utils.display import Display

from ..plugin_utils._config.settings import LISTS, parse_settings
from ..plugin_utils._lab.comparison import HostSummary, check_last_replicas, check_names
from ..plugin_utils._planner.share import read_share
from ..plugin_utils._report.table import sentence, warning_lines
from ..plugin_utils._run.action import Result, show_errors
from ..plugin_utils._run.hosts import PlanningAction
from ..plugin_utils._run.variables import read_variables
from ..plugin_utils._types.problems import BadInput


class ActionModule(PlanningAction):
    _requires_connection = False

    def act(self) -> Result:
        everyone, summaries = self.variables["hostvars"], dict[str, HostSummary]()
        silent = {
            one["item"] for one in self.variables.get("_llm_lab_asked", {}).get("results", ()) if "unreachable" in one
        }
        for name in self.variables["ansible_play_hosts_all"]:
            plans = [(held := everyone[name]).get(key, {}) for key in ("_llm_second_plan", "_llm_first_plan")]
            if text := next((plan["summary"] for plan in plans if "summary" in plan), None):
                summaries[name] = json.loads(text)
            elif held.get("_llm_first_plan", {}).get("unreachable"):
                silent.add(name)
        if errors := list(map(sentence, check_names(summaries, self._takes_part))):
            show_errors(errors)
            return self.failed_above(len(errors), of="the lab")
        if any(summary["interrupted"] for summary in summaries.values()):
            others = [name for name in self.variables["groups"]["all"] if name not in summaries]
            unseen = {name: set(self._names_on(name)) for name in others}
            for line in warning_lines(list(check_last_replicas(summaries, unseen, silent))):
                Display().display(line)
        return {"changed": False}

    def _takes_part(self, name: str) -> bool:
        return name in self.variables["groups"]["all"] and (name in self.gateway_names or self.has_list(name))

    def _names_on(self, host: str) -> Iterator[str]:
        """That it should serve, by its own list and the lab's assignment."""
        try:
            lists = read_variables(self._templar, self.variables["hostvars"][host], LISTS)
        except BadInput:
            return
        settings, lab = parse_settings(lists, host)[0], self.variables.get("_llm_lab", {})
        specs = list(settings.models)
        if settings.lab_models and lab.get("shares"):
            assignment = read_share(lab["common"], next(iter(lab["shares"].values()))).assignment
            assigned = [name for name, one in assignment.models.items() if host in one.hosts] if assignment else []
            specs += [entry.spec for name, entry in settings.lab_models.entries.items() if name in assigned]
        yield from (name for spec in specs if spec.serves for name in spec.names)
