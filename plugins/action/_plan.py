"""Plans a host from its survey, and prints the plan."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from ansible.utils.display import Display

from ..module_utils._system.files import write_whole
from ..plugin_utils._config.settings import LISTS, misspelt_variables
from ..plugin_utils._install.toolchain import relay_downloads
from ..plugin_utils._lab.comparison import summary_of
from ..plugin_utils._planner.plan import Plan
from ..plugin_utils._planner.undefined import check_unlisted
from ..plugin_utils._report.document import document
from ..plugin_utils._report.table import render, sentence
from ..plugin_utils._report.targets import targets_of
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.plans import PlanAction, with_plan
from ..plugin_utils._run.record import HostRun, LabRun, Purpose, with_errors
from ..plugin_utils._run.variables import read_variables
from ..plugin_utils._types.problems import BadInput, Problem, warning

_FORMER_GATEWAY = warning(
    None,
    "exposure",
    "It is a gateway, and has left the group `llm_gateway`. So `site` stops that gateway, and keeps its users and its "
    "records of usage. To delete them, run `remove`.",
)


class ActionModule(PlanAction):
    def act(self, run: HostRun, gateways: Sequence[Result], lab: LabRun | None) -> HostRun:
        typos = misspelt_variables(list(self.variables))
        if not any(name in self.variables for name in LISTS):
            return self._without_lists(run, gateways, typos)
        run = self.with_lab(run, gateways, lab)
        if run["peers"] is not None:
            run["peers"] = {name: nodes for name in run["peers"] if (nodes := self.record_of(name)["nodes"])}
        settings, plan = self.make_plan(run, share := self.share_in(run))
        host = plan.host
        is_former = bool(host and host.is_gateway and self.has_left_gateways(host.machine.identity, gateways))
        plan.problems.extend([_FORMER_GATEWAY, *typos] if is_former else typos)
        Display().display(render(self.host, plan))
        address = read_variables(self._templar, self.variables, ["ansible_host"]).get("ansible_host", self.host)
        return {
            **with_plan(run, settings, plan, share),
            "summary": summary_of(plan),
            "document": self._save(plan, run["purpose"]),
            "agent": host.agent if host and not (plan.changes.summary or plan.leaving) else None,
            "is_former_gateway": is_former,
            "urls": {m.spec.name: url for m in plan.models if m.spec.name in plan.awaited and (url := m.url(address))},
            "targets": targets_of(self.host, settings.address or address, plan.models),
        }

    def _without_lists(self, run: HostRun, gateways: Sequence[Result], problems: list[Problem]) -> HostRun:
        seen = None if run["purpose"] == "bundle" or "llm_assume_gpus" in self.variables else self.glance()
        errors = list(check_unlisted(self.host, seen.state)) if seen else []
        is_former = bool(seen and seen.is_gateway and not errors and self.has_left_gateways(seen.machine, gateways))
        warnings = render(self.host, Plan(None, [*problems, _FORMER_GATEWAY] if is_former else problems))
        Display().display(f"{self.host} has no `llm_models` or `llm_lab_models`, and is left alone.\n{warnings}")
        is_gateway = self.host in self.gateway_names and not errors
        nothing = Plan(None, [], downloads=relay_downloads() if is_gateway else [])
        return {
            **with_errors(run, list(map(sentence, errors))),
            "summary": {**summary_of(nothing), "machine": seen.machine if seen and is_gateway else None},
            "document": self._save(nothing, run["purpose"]) if is_gateway else None,
            "is_former_gateway": is_former,
        }

    def _save(self, plan: Plan, purpose: Purpose) -> str | None:
        """Gives its JSON, if a bundle is to be made from it."""
        folder = read_variables(self._templar, self.variables, ["llm_plan_dir"]).get("llm_plan_dir")
        if folder and isinstance(folder, str):
            path = Path(folder).expanduser() / f"{self.host.replace('/', '_')}.json"
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, json.dumps(document(self.host, plan), indent=2) + "\n", mode=None)
            except OSError as failure:
                raise BadInput(f"Cannot write {path}: {failure.strerror}. Correct `llm_plan_dir`.") from None
        return json.dumps(document(self.host, plan)) if purpose == "bundle" else None
