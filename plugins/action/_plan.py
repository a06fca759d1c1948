"""Surveys a host, plans on the controller, prints the plan, and fails on any error in it."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ..module_utils._files import write_whole
from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._models.hub import Hub
from ..plugin_utils._packages import nvml_source
from ..plugin_utils._planner.gateway_checks import Gateways
from ..plugin_utils._planner.plan import Plan
from ..plugin_utils._planner.questions import key_digests, survey_request
from ..plugin_utils._planner.spanning import offers_of
from ..plugin_utils._planner.steps import plan_host
from ..plugin_utils._problems import BadInput, error
from ..plugin_utils._report.document import document, work
from ..plugin_utils._report.table import render, sentence
from ..plugin_utils._sharing.bundle import Bundle
from ..plugin_utils._variables import read_settings, read_variables
from ..plugin_utils._wishes.settings import VARIABLES, Settings, misspelt_variables


class ActionModule(Action):
    def act(
        self,
        applying: bool = False,
        bundling: bool = False,
        compare: list[str] | None = None,
        held_back: list[str] | None = None,
    ) -> Result:
        typos = misspelt_variables(list(self.variables))
        if "llm_models" not in self.variables:
            Display().display(
                f"{self.host} has no `llm_models`, and is left alone.\n{render(self.host, Plan(None, typos))}"
            )
            return {"changed": False, "work": work(Plan(None, []), Settings(), "")}
        everyone = self.variables["hostvars"]
        offered = {
            name: everyone[name].get("_llm_first_plan", {}).get("offers") for name in compare or () if name in everyone
        }
        peers = None if compare is None else {name: offers for name, offers in offered.items() if offers}
        try:
            names = [name for name in VARIABLES if not (bundling and name == "llm_bundle")]  # it is yet to be made
            variables = read_variables(self._templar, self.variables, names)
            settings, plan = plan_host(
                self.host,
                variables,
                self._survey,
                _hub,
                Bundle.open,
                runtime_digest(),
                applying=applying,
                peers=peers,
                held_back=frozenset(held_back or ()),
                gateways=self._gateways(),
            )
        except BadInput as mistake:
            settings, plan = Settings(), Plan(None, [error(None, "input", mistake.message)])
        others = sorted({name for wish in settings.models if wish.spans for name in wish.hosts} - {self.host})
        if others and compare is None and not bundling:  # the next task plans again, knowing their offers
            return {"changed": False, "others": others, "offers": {} if plan.errors else offers_of(plan.models)}
        plan.problems.extend(typos)
        if held_back:
            for name in sorted(plan.held_back - set(held_back)):
                self.say(f"{name} stays as it is too, since its change depends on a model that is held back")
        else:
            Display().display(render(self.host, plan))
            self._save(plan)
        if plan.errors:
            return self.fail(list(map(sentence, plan.errors)))
        if bundling:
            return {"changed": False, "downloads": list(map(asdict, plan.downloads))}
        address = read_variables(self._templar, self.variables, ["ansible_host"]).get("ansible_host", self.host)
        return {"changed": False, "work": work(plan, settings, address)}

    def _gateways(self) -> Gateways:
        asked = self.variables.get("_plan_gateways", {}).get("results", [])
        found = {answer["item"]: answer.get("addresses", []) for answer in asked}
        for name in self.variables["groups"].get("llm_gateway", []):
            address = read_settings(self._templar, self.variables["hostvars"][name], "address").address
            found[name] = [address] if address else found.get(name, [])
        return found

    def _survey(self, settings: Settings) -> Any:
        asked = {"request": survey_request(settings), "key_digests": key_digests(settings)}
        return json.loads(self.module("_survey", **asked, _nvml_source=nvml_source())["survey"])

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


def _hub(settings: Settings) -> Any:
    return Hub(settings.mirrors.get("hub"), settings.hf_token).describe
