"""What the actions that survey and plan share: the inventory's variables, the connection, and the hub."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.template import Templar

from ...module_utils._contract.survey import Survey
from .._changes.runtime import runtime_command
from .._config.settings import LISTS, PARSERS, Settings
from .._install.packages import nvml_source
from .._model.hub import Hub
from .._planner.glance import GLANCE, Glance, read_glance
from .._planner.no_host import empty_survey, needs_no_host
from .._planner.repositories import AskHub
from .._planner.survey_request import key_digests, survey_request
from .action import Action
from .variables import read_variables


def hub_of(settings: Settings) -> AskHub:
    return Hub(settings.mirrors.get("hub"), settings.hf_token)


class PlanningAction(Action):
    @property
    def gateway_names(self) -> list[str]:
        return list(self.variables["groups"].get("llm_gateway", []))

    def has_left_gateways(self, machine: str | None) -> bool:
        """Whether the group of gateways lacks this machine, under any name."""
        asked = self.variables.get("_plan_gateways", {}).get("results", [])
        return self.host not in self.gateway_names and all(answer.get("machine") != machine for answer in asked)

    def has_list(self, name: str) -> bool:
        """In the inventory, which is where other hosts' plans and the gateway look for it."""
        held = self.variables["hostvars"][name]
        return any(variable in held for variable in LISTS)

    def held_by(self, name: str) -> Mapping[str, Any]:
        """Unlike `hostvars`, with the variables of the play and its roles."""
        manager = self._task.get_variable_manager()
        host = manager._inventory.get_host(name)
        held: Mapping[str, Any] = manager.get_vars(play=self._task.get_play(), host=host, task=self._task)
        return held

    def our_variables(self, held: Mapping[str, Any], *, bundling: bool) -> dict[str, Any]:
        names = [name for name in (*LISTS, *PARSERS) if not (bundling and name == "llm_bundle")]  # it is yet to be made
        return read_variables(self.templar_of(held), held, names)

    def templar_of(self, held: Mapping[str, Any]) -> Templar:
        if held is self.variables:
            return self._templar
        return self._templar.copy_with_new_env(available_variables=dict(held))

    def survey(self, settings: Settings) -> Survey:
        if needs_no_host(settings):
            return empty_survey(survey_request(settings))
        asked = {"request": survey_request(settings), "key_digests": key_digests(settings)}
        try:
            text = (
                self._ask_runtime(settings.prefix, asked)
                or self.module("_survey", **asked, _nvml_source=nvml_source())["survey"]
            )
        except AnsibleConnectionFailure:
            if settings.assume_gpus is None:
                raise
            self.say("It does not answer, so all of it is assumed.")
            return empty_survey(survey_request(settings))
        found: Survey = json.loads(text)
        return found

    def glance(self) -> Glance | None:
        """For a host that is not ours to survey. It needs neither root nor Python, and may fail in any way."""
        try:
            done = self._low_level_execute_command(GLANCE, sudoable=False)  # type: ignore[no-untyped-call]
        except AnsibleError:
            return None
        return read_glance(str(done["stdout"]), self.host)

    def _ask_runtime(self, prefix: str, asked: object) -> str | None:
        """A host that has this very code needs no module, which takes longer to pack and unpack than to run."""
        if not self._is_pipelining_enabled("new"):
            return None
        environment = self._compute_environment_string()  # type: ignore[no-untyped-call]
        command = f"{environment} {shlex.join(runtime_command(prefix, 'survey'))}"
        done = self._low_level_execute_command(command, in_data=json.dumps(asked).encode())  # type: ignore[no-untyped-call]
        last_line = str(done["stdout"]).rstrip().rpartition("\n")[2]  # a login may print a banner
        return last_line if done["rc"] == 0 and last_line.startswith("{") else None
