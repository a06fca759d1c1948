"""Surveys a host, plans on the controller, prints the plan, and fails on any error in it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ..module_utils._contract.survey import Survey
from ..module_utils._system.files import write_whole
from ..plugin_utils._bundle.bundle import Bundle
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._config.settings import LISTS, Settings, misspelt_variables
from ..plugin_utils._install.toolchain import relay_downloads
from ..plugin_utils._lab.comparison import summary_of
from ..plugin_utils._planner.gateway_checks import Gateways
from ..plugin_utils._planner.lists import check_unlisted
from ..plugin_utils._planner.plan import Plan
from ..plugin_utils._planner.share import Share, read_share
from ..plugin_utils._planner.spanning import Peers, summaries_of
from ..plugin_utils._planner.steps import check_settings, plan_host
from ..plugin_utils._report.document import document
from ..plugin_utils._report.table import render, sentence
from ..plugin_utils._report.targets import targets_of
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.hosts import PlanningAction, hub_of
from ..plugin_utils._run.variables import read_settings, read_variables
from ..plugin_utils._types.problems import BadInput, Problem, error, warning

_FORMER_GATEWAY = warning(
    None,
    "exposure",
    "It is a gateway, and has left the group `llm_gateway`. So `site` stops that gateway, and keeps its users and its "
    "records of usage. To delete them, run `remove`.",
)


class ActionModule(PlanningAction):
    def act(
        self,
        applying: bool = False,
        bundling: bool = False,
        compare: list[str] | None = None,
        held_back: list[str] | None = None,
        renewed: list[str] | None = None,
        stage: str = "again",
    ) -> Result:
        typos = misspelt_variables(list(self.variables))
        if not any(name in self.variables for name in LISTS):
            return self._without_lists(typos, bundling=bundling)
        share = None if stage == "first" else self._share()
        try:
            variables = self.our_variables(self.variables, bundling=bundling)
            if stage == "first" and (survey := self._survey_for_the_lab(variables, applying)):
                return {"changed": False, "survey": json.dumps(survey)}
            if stage == "leaving" and share:
                staying = {name: hosts for name, hosts in share.leaving.items() if not self._answers(name, hosts)}
                if staying == share.leaving:
                    return {"changed": False, "work": Plan(None, []).work(Settings().places), "leaving": [*staying]}
                share, variables = replace(share, leaving=staying), variables | {"llm_refresh": None}
            settings, plan = plan_host(
                self.host,
                variables,
                self._first_survey if stage == "placed" else self.survey,
                hub_of,
                Bundle.open,
                runtime_digest(),
                applying=applying,
                peers=self._peers(compare),
                held_back=frozenset(held_back or ()),
                renewed=frozenset(renewed or ()),
                gateways=self._gateways(),
                share=share,
            )
        except BadInput as mistake:
            settings, plan = Settings(), Plan(None, [error(None, "input", mistake.message)])
        is_former_gateway = bool(
            plan.host and plan.host.is_gateway and self.has_left_gateways(plan.host.machine.identity)
        )
        if is_former_gateway:
            plan.problems.append(_FORMER_GATEWAY)
        about = {"summary": json.dumps(summary_of(plan)), "is_former_gateway": is_former_gateway}
        others = sorted({name for spec in settings.models if spec.spans for name in spec.hosts} - {self.host})
        if others and compare is None and not bundling:  # the next task plans again, knowing their summaries
            summaries = {} if plan.errors else summaries_of(plan.models)
            return {"changed": False, "others": others, "summaries": summaries, **about}
        plan.problems.extend(typos)
        if held_back:
            for name in sorted(plan.held_back - set(held_back)):
                self.say(f"{name} stays as it is too, since its change depends on a model that is held back")
        elif stage == "leaving":
            self.say("; ".join(plan.changes.summary))
        else:
            Display().display(render(self.host, plan))
            self._save(plan)
        if own := [problem for problem in plan.errors if not (share and problem in share.errors)]:
            return {**self.fail(list(map(sentence, own))), **about}
        if plan.errors:
            return self.failed_above(len(plan.errors), of="the lab")
        if bundling:
            return {"changed": False, "plan": json.dumps(document(self.host, plan))}
        return {**self._result(plan, settings), **about}

    def _without_lists(self, problems: list[Problem], *, bundling: bool) -> Result:
        seen = None if bundling or "llm_assume_gpus" in self.variables else self.glance()
        errors = list(check_unlisted(self.host, seen.state)) if seen else []
        is_former_gateway = bool(seen and seen.is_gateway and not errors and self.has_left_gateways(seen.machine))
        if is_former_gateway:
            problems = [*problems, _FORMER_GATEWAY]
        warnings = render(self.host, Plan(None, problems))
        Display().display(f"{self.host} has no `llm_models` or `llm_lab_models`, and is left alone.\n{warnings}")
        if errors:
            return self.fail(list(map(sentence, errors)))
        nothing = Plan(None, [], downloads=relay_downloads() if self.host in self.gateway_names else [])
        if nothing.downloads and bundling:
            return {"changed": False, "plan": json.dumps(document(self.host, nothing))}
        if nothing.downloads:
            self._save(nothing)
        machine = seen.machine if seen and self.host in self.gateway_names else None
        about = {
            "summary": json.dumps({**summary_of(nothing), "machine": machine}),
            "is_former_gateway": is_former_gateway,
        }
        return {"changed": False, "work": nothing.work(Settings().places), "urls": {}, "targets": [], **about}

    def _result(self, plan: Plan, settings: Settings) -> Result:
        address = read_variables(self._templar, self.variables, ["ansible_host"]).get("ansible_host", self.host)
        return {
            "changed": False,
            "work": plan.work(settings.places),
            "urls": {m.spec.name: url for m in plan.models if m.spec.name in plan.awaited and (url := m.url(address))},
            "targets": targets_of(self.host, settings.address or address, plan.models),
            "renewed": sorted(plan.renewed),
            "leaving": sorted(plan.leaving),
        }

    def _survey_for_the_lab(self, variables: dict[str, Any], applying: bool) -> Survey | None:
        if "llm_lab_models" not in variables:
            return None
        settings, _, usable = check_settings(self.host, variables, applying=applying)
        return self.survey(settings) if usable else None

    def _first_survey(self, _: Settings) -> Survey:
        found: Survey = json.loads(self.variables["_llm_first_plan"]["survey"])
        return found

    def _share(self) -> Share | None:
        lab = self.variables.get("_llm_lab", {}) if "llm_lab_models" in self.variables else {}
        return read_share(lab["common"], lab["shares"][self.host]) if self.host in lab.get("shares", {}) else None

    def _answers(self, model: str, hosts: Sequence[str] | None) -> bool:
        """Whether this run has seen it answer on each of these hosts."""
        everyone = self.variables["hostvars"]
        return hosts is not None and all(
            model in everyone[host].get("_serve_done", {}).get("msg", ()) for host in hosts
        )

    def _peers(self, names: list[str] | None) -> Peers | None:
        everyone = self.variables["hostvars"]
        sent = {n: everyone[n].get("_llm_first_plan", {}).get("summaries") for n in names or () if n in everyone}
        return None if names is None else {name: summaries for name, summaries in sent.items() if summaries}

    def _gateways(self) -> Gateways:
        asked = self.variables.get("_plan_gateways", {}).get("results", [])
        found = {answer["item"]: answer.get("addresses", []) for answer in asked}
        for name in self.gateway_names:
            address = read_settings(self._templar, self.variables["hostvars"][name], "address").address
            found[name] = [address] if address else found.get(name, [])
        return found

    def _save(self, plan: Plan) -> None:
        folder = read_variables(self._templar, self.variables, ["llm_plan_dir"]).get("llm_plan_dir")
        if not folder or not isinstance(folder, str):
            return
        path = Path(folder).expanduser() / f"{self.host.replace('/', '_')}.json"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, json.dumps(document(self.host, plan), indent=2) + "\n", mode=None)
        except OSError as failure:
            raise BadInput(f"Cannot write {path}: {failure.strerror}. Correct `llm_plan_dir`.") from None
