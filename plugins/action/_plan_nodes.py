"""Plans a host's nodes of the models that span hosts, for the other hosts to compare theirs with."""

from __future__ import annotations

from collections.abc import Sequence

from ..plugin_utils._run.action import Result
from ..plugin_utils._run.plans import PlanAction
from ..plugin_utils._run.record import HostRun, LabRun


class ActionModule(PlanAction):
    _requires_connection = False

    def act(self, run: HostRun, gateways: Sequence[Result], lab: LabRun | None) -> HostRun:
        run = self.with_lab(run, gateways, lab)
        settings, plan = self.make_plan(run, self.share_in(run))
        others = {name for spec in settings.models if spec.spans for name in spec.hosts} - {self.host}
        nodes = {} if plan.errors else plan.nodes(settings)
        return {**run, "nodes": nodes, "peers": {name: {} for name in others} or None}
