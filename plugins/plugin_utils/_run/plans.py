"""A host's plan from its record, for each action that makes one."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._bundle.bundle import Bundle
from .._changes.runtime import runtime_digest
from .._config.settings import Settings
from .._planner.plan import Plan
from .._planner.share import Share, read_share
from .._planner.steps import plan_host
from .._report.table import sentence
from .._types.problems import BadInput, error
from .action import Result
from .hosts import HostAction, hub_of
from .record import HostRun, LabRun, with_errors
from .variables import read_settings


class PlanAction(HostAction):
    def with_lab(self, run: HostRun, gateways: Sequence[Result], lab: LabRun | None) -> HostRun:
        """With the gateways' addresses, and its share of the lab's list."""
        found = {}
        for name, facts in self.gateway_facts(gateways).items():
            address = read_settings(self._templar, self.variables["hostvars"][name], "address").address
            found[name] = [address] if address else list(facts.get("addresses", ()))
        sent = lab["shares"] if lab and "llm_lab_models" in self.variables else None
        if not (sent and (own := sent["shares"].get(self.host))):
            return {**run, "gateways": found}
        return {**run, "gateways": found, "share": {"common": sent["common"], "shares": {self.host: own}}}

    def share_in(self, run: HostRun) -> Share | None:
        return read_share(sent["common"], sent["shares"][self.host]) if (sent := run["share"]) else None

    def make_plan(
        self, run: HostRun, share: Share | None, overrides: Mapping[str, Any] | None = None
    ) -> tuple[Settings, Plan]:
        """The host is surveyed anew if the record has no survey."""
        try:
            return plan_host(
                self.host,
                {**self.our_variables(self.variables, run["purpose"]), **(overrides or {})},
                lambda settings: json.loads(run["survey"] or self.survey(settings)),
                hub_of,
                Bundle.open,
                runtime_digest(),
                applying=run["purpose"] == "site",
                peers=run["peers"],
                held_back=frozenset(run["held_back"]),
                renewed=frozenset(run["renewed"] if run["held_back"] else ()),
                gateways=run["gateways"],
                share=share,
            )
        except BadInput as mistake:
            return Settings(), Plan(None, [error(None, "input", mistake.message)])


def with_plan(run: HostRun, settings: Settings, plan: Plan, share: Share | None) -> HostRun:
    own = [problem for problem in plan.errors if not (share and problem in share.errors)]
    return {
        **with_errors(run, list(map(sentence, own))),
        "lab_errors": len(plan.errors) - len(own),
        "has_failed": run["has_failed"] or bool(plan.errors),
        "survey": None,  # the work outdates it
        "work": plan.work(settings.places),
        "renewed": sorted(plan.renewed),
        "leaving": sorted(plan.leaving),
    }
