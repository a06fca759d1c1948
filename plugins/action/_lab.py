"""Places `llm_lab_models` over the hosts, and prints the view of the lab.

It runs once for all hosts, so it never fails: each host's own plan does, with the errors that it is handed.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.utils.display import Display

from ..module_utils._contract.state import Assignment
from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._install.packages import MissingPackage
from ..plugin_utils._lab.participants import OUTSIDE, SILENT, Reader, Report
from ..plugin_utils._lab.plan import is_fully_placed, plan_lab
from ..plugin_utils._planner.share import Share, write_shares
from ..plugin_utils._report.lab import render_lab
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result, show_errors
from ..plugin_utils._run.hosts import PlanningAction, hub_of
from ..plugin_utils._types.problems import BadInput, error


class ActionModule(PlanningAction):
    _requires_connection = False

    def act(self, applying: bool = False, bundling: bool = False, asked: bool = False) -> Result:
        run = f"{self._task.get_play()._uuid} {applying}"
        if earlier := self._of_an_earlier_batch(run):
            return earlier
        reports = dict(self._reports(asked=asked, bundling=bundling))
        try:
            result = self._place(reports, applying=applying, asked=asked)
        except MissingPackage as missing:
            show_errors([str(missing)])
            shares = dict.fromkeys(reports, Share(()))
            result = write_shares(shares, Assignment([], {}), [error(None, "input", str(missing))])
        return {"changed": False, "run": run, **result}

    def _place(self, reports: Mapping[str, Report], *, applying: bool, asked: bool) -> Result:
        in_play = self.variables["ansible_play_hosts_all"]
        unasked = [] if asked else [name for name in reports if name not in self.variables["ansible_play_batch"]]
        if any(name in in_play and name not in self._out_of_the_play for name in unasked):  # later batches of a rollout
            return {"ask": [name for name in unasked if name not in self._out_of_the_play]}
        reader = Reader(hub_of, Bundle.open, runtime_digest(), applying=applying, has_gateway=bool(self.gateway_names))
        hosts = {name: reader.read(name, report) for name, report in reports.items()}
        if (outside := [name for name in unasked if name not in in_play]) and not is_fully_placed(hosts, self._match):
            return {"ask": outside}
        plan = plan_lab(hosts, self._match, [name for name in self.gateway_names if name not in in_play])
        Display().display(render_lab(plan))
        show_errors(list(map(sentence, plan.errors)))
        return write_shares(plan.shares, plan.assignment, plan.errors)

    @property
    def _out_of_the_play(self) -> set[str]:
        """Those that have failed, or have not answered."""
        return {*self.variables["ansible_play_hosts_all"]} - {*self.variables["ansible_play_hosts"]}

    def _of_an_earlier_batch(self, run: str) -> Result | None:
        everyone, batch = self.variables["hostvars"], self.variables["ansible_play_batch"]
        in_play = self.variables["ansible_play_hosts_all"]
        for name in in_play[: in_play.index(batch[0])]:
            if name not in batch and (found := everyone[name].get("_llm_lab", {})).get("run") == run:
                return dict(found)
        return None

    def _reports(self, *, asked: bool, bundling: bool) -> Iterator[tuple[str, Report]]:
        answers = {one["item"]: one for one in self.variables["_llm_lab_asked"]["results"]} if asked else {}
        for name in self.variables["groups"]["all"]:
            if "llm_lab_models" not in (held := self.held_by(name)):
                continue
            in_batch = name in self.variables["ansible_play_batch"]
            text = (held.get("_llm_first_plan", {}) if in_batch else answers.get(name, {})).get("survey")
            in_play = name in self.variables["ansible_play_hosts_all"]
            try:
                variables: Mapping[str, Any] | None = self.our_variables(held, bundling=bundling)
            except BadInput:
                variables = None
            absence = OUTSIDE if not in_play else None if text else SILENT
            yield name, Report(variables, json.loads(text) if text else None, absence)

    def _match(self, pattern: str) -> frozenset[str]:
        try:
            found = self._inventory().get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)
        except AnsibleError as failure:
            raise BadInput(f"`among` is no pattern of hosts: {failure.message}. Correct it.") from None
        return frozenset(host.name for host in found)

    def _inventory(self) -> InventoryManager:
        inventory: InventoryManager = self._task.get_variable_manager()._inventory
        return inventory
