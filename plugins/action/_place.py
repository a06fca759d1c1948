"""Places `llm_lab_models` over the hosts, and prints the view of the lab.

It runs once for all hosts, so it never fails: each host's own plan does, with the errors that it is handed.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleError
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
from ..plugin_utils._run import internals
from ..plugin_utils._run.action import Result, show_errors
from ..plugin_utils._run.hosts import HostAction, hub_of
from ..plugin_utils._run.record import LAB_RECORD, RECORD, LabRun, Purpose
from ..plugin_utils._types.problems import BadInput, error


class ActionModule(HostAction):
    _requires_connection = False

    def act(self, purpose: Purpose, asked: Sequence[Result] | None = None) -> LabRun:
        """`asked` has the surveys of the hosts that an earlier call named."""
        lab = self._placed(purpose, asked)
        runs = map(self.record_of, self.variables["ansible_play_batch"])
        return {**lab, "needs_more": bool(lab["ask"]) or any(run["spans"] or run["unknown_gateways"] for run in runs)}

    def _placed(self, purpose: Purpose, asked: Sequence[Result] | None) -> LabRun:
        play = f"{internals.play_id(self._task)} {purpose}"
        if earlier := self._of_an_earlier_batch(play):
            return earlier
        silent = [one["item"] for one in asked or () if "unreachable" in one]
        lab: LabRun = {"play": play, "ask": [], "silent": silent, "shares": None, "needs_more": False}
        reports = dict(self._host_reports(purpose, {one["item"]: one.get("survey") for one in asked or ()}))
        if not reports.keys() & self.variables["ansible_play_batch"]:
            return {**lab, "play": ""}
        unasked = [name for name in reports if name not in self.variables["ansible_play_batch"]]
        try:
            return self._place(lab, reports, unasked if asked is None else [], applying=purpose == "site")
        except MissingPackage as missing:
            show_errors([str(missing)])
            shares, errors = dict.fromkeys(reports, Share(())), [error(None, "input", str(missing))]
            return {**lab, "shares": write_shares(shares, Assignment([], {}), errors)}

    def _place(self, lab: LabRun, reports: Mapping[str, Report], unasked: list[str], *, applying: bool) -> LabRun:
        in_play = self.variables["ansible_play_hosts_all"]
        lost = {*in_play} - {*self.variables["ansible_play_hosts"]}  # they have failed, or have not answered
        if any(name in in_play and name not in lost for name in unasked):  # later batches of a rollout
            return {**lab, "ask": [name for name in unasked if name not in lost]}
        reader = Reader(hub_of, Bundle.open, runtime_digest(), applying=applying, has_gateway=bool(self.gateway_names))
        hosts = {name: reader.read(name, report) for name, report in reports.items()}
        if (outside := [name for name in unasked if name not in in_play]) and not is_fully_placed(hosts, self._match):
            return {**lab, "ask": outside}
        plan = plan_lab(hosts, self._match, [name for name in self.gateway_names if name not in in_play])
        Display().display(render_lab(plan))
        show_errors(list(map(sentence, plan.errors)))
        return {**lab, "shares": write_shares(plan.shares, plan.assignment, plan.errors)}

    def _of_an_earlier_batch(self, play: str) -> LabRun | None:
        everyone, batch = self.variables["hostvars"], self.variables["ansible_play_batch"]
        in_play = self.variables["ansible_play_hosts_all"]
        for name in in_play[: in_play.index(batch[0])]:
            if name not in batch and (found := everyone[name].get(LAB_RECORD, {})).get("play") == play:
                return {
                    "play": play,
                    "ask": [],
                    "silent": found["silent"],
                    "shares": found["shares"],
                    "needs_more": False,
                }
        return None

    def _host_reports(self, purpose: Purpose, asked: Mapping[str, str | None]) -> Iterator[tuple[str, Report]]:
        for name in self.all_hosts:
            if "llm_lab_models" not in (held := self.held_by(name)):
                continue
            in_batch = name in self.variables["ansible_play_batch"]
            text = held.get(RECORD, {}).get("survey") if in_batch else asked.get(name)
            try:
                variables: Mapping[str, Any] | None = self.our_variables(held, purpose)
            except BadInput:
                variables = None
            absence = OUTSIDE if name not in self.variables["ansible_play_hosts_all"] else None if text else SILENT
            yield name, Report(variables, json.loads(text) if text else None, absence)

    def _match(self, pattern: str) -> frozenset[str]:
        try:
            return internals.hosts_matching(self._task, pattern)
        except AnsibleError as failure:
            raise BadInput(f"`among` is no pattern of hosts: {failure.message}. Correct it.") from None
