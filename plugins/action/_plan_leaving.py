"""Plans again, without the models that this run has seen answer on their new hosts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..plugin_utils._run.plans import PlanAction, with_plan
from ..plugin_utils._run.record import HostRun, no_work


class ActionModule(PlanAction):
    def act(self, run: HostRun) -> HostRun:
        share = self.share_in(run)
        assert share
        gateways = filter(None, (self.record_of(name)["gateway"] for name in self.gateway_names))
        # A gateway that is still nginx cannot learn of the new hosts.
        must_wait = any(gateway["facts"]["is_nginx"] for gateway in gateways)
        staying = {name: to for name, to in share.leaving.items() if must_wait or not self._answers(name, to)}
        if staying.keys() >= {*run["leaving"]}:
            return {**run, "work": no_work()}
        settings, plan = self.make_plan(run, replace(share, leaving=staying), {"llm_refresh": None})
        self.say("; ".join(plan.changes.summary))
        return with_plan(run, settings, plan, share)

    def _answers(self, model: str, hosts: Sequence[str] | None) -> bool:
        return hosts is not None and all(one["is_done"] and model in one["urls"] for one in map(self.record_of, hosts))
