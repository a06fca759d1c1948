"""The inventory's hosts, their variables and their surveys."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.template import Templar

from .._config.settings import LISTS, PARSERS, Settings
from .._install.packages import nvml_source
from .._model.hub import Hub
from .._planner.glance import GLANCE, Glance, read_glance
from .._planner.no_host import empty_survey, needs_no_host
from .._planner.repositories import AskHub
from .._planner.survey_request import key_digests, survey_request
from . import internals
from .action import Action, Result
from .record import Purpose
from .variables import read_variables


def hub_of(settings: Settings) -> AskHub:
    return Hub(settings.mirrors.get("hub"), settings.hf_token)


class HostAction(Action):
    @property
    def all_hosts(self) -> list[str]:
        return list(self.variables["groups"]["all"])

    @property
    def gateway_names(self) -> list[str]:
        return list(self.variables["groups"].get("llm_gateway", []))

    def unknown_gateways(self) -> list[str]:
        names = [] if "llm_assume_gpus" in self.variables else self.gateway_names
        return [name for name in names if not self.record_of(name)["gateway"]]

    def gateway_facts(self, asked: Sequence[Result]) -> dict[str, Mapping[str, Any]]:
        """By gateway, its `addresses` and its `machine`, from its plan or else from the results of `_addresses`."""
        answers = {one["item"]: one for one in asked}
        planned = {name: self.record_of(name)["gateway"] for name in self.gateway_names}
        return {name: one["facts"] if one else answers.get(name, {}) for name, one in planned.items()}

    def has_left_gateways(self, machine: str | None, asked: Sequence[Result]) -> bool:
        """Whether the group of gateways lacks this machine, under any name."""
        others = self.gateway_facts(asked).values()
        return self.host not in self.gateway_names and all(one.get("machine") != machine for one in others)

    def has_list(self, name: str) -> bool:
        """In the inventory, which is where other hosts' plans and the gateway look for it."""
        held = self.variables["hostvars"][name]
        return any(variable in held for variable in LISTS)

    def held_by(self, name: str) -> Mapping[str, Any]:
        return self.variables if name == self.host else internals.variables_of(self._task, name)

    def our_variables(self, held: Mapping[str, Any], purpose: Purpose) -> dict[str, Any]:
        unmade = "llm_bundle" if purpose == "bundle" else None
        return read_variables(self.templar_of(held), held, [name for name in (*LISTS, *PARSERS) if name != unmade])

    def templar_of(self, held: Mapping[str, Any]) -> Templar:
        if held is self.variables:
            return self._templar
        return self._templar.copy_with_new_env(available_variables=dict(held))

    def survey(self, settings: Settings) -> str:
        """As JSON."""
        request = survey_request(settings)
        if needs_no_host(settings):
            return json.dumps(empty_survey(request))
        try:
            asked: Result = {"request": request, "key_digests": key_digests(settings)}
            return str(self.call("survey.answer", for_module={"nvml_source": nvml_source()}, **asked)["survey"])
        except AnsibleConnectionFailure:
            if settings.assume_gpus is None:
                raise
            self.say("It does not answer, so all of it is assumed.")
            return json.dumps(empty_survey(request))

    def glance(self) -> Glance | None:
        """For a host that is not ours to survey. It needs neither root nor Python, and may fail in any way."""
        try:
            done = self._low_level_execute_command(GLANCE, sudoable=False)  # type: ignore[no-untyped-call]
        except AnsibleError:
            return None
        return read_glance(str(done["stdout"]), self.host)
