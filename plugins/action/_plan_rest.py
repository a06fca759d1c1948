"""Plans again, without the models whose jobs have failed. They are left as they are."""

from __future__ import annotations

from ..plugin_utils._run.plans import PlanAction, with_plan
from ..plugin_utils._run.record import HostRun


class ActionModule(PlanAction):
    def act(self, run: HostRun) -> HostRun:
        settings, plan = self.make_plan(run, share := self.share_in(run))
        for name in sorted(plan.held_back - {*run["held_back"]}):
            self.say(f"{name} stays as it is too, since its change depends on a model that is held back")
        return with_plan(run, settings, plan, share)
