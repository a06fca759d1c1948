"""Deploys a gateway, or only tells it its hosts. That includes the hosts outside this run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils._contract.paths import with_port
from ..module_utils._contract.services import HOSTS_FILE
from ..plugin_utils._changes.runtime import runtime_digest
from ..plugin_utils._lab.comparison import check_machines
from ..plugin_utils._render.gateway import gateway_code, gateway_url, page_files, settings_files
from ..plugin_utils._render.helper_units import command_script
from ..plugin_utils._render.services import stored
from ..plugin_utils._report.table import sentence
from ..plugin_utils._run.action import Result
from ..plugin_utils._run.gateways import GatewayAction
from ..plugin_utils._run.variables import read_settings
from ..plugin_utils._types.problems import did_you_mean, listed
from ..plugin_utils._types.secrecy import shown

Answer = Mapping[str, Any]


class ActionModule(GatewayAction):
    def act(self, gateway: str, own: Answer, answers: list[Answer], replaces: list[str] | None = None) -> Result:
        """`own` is from `_gateway_key`, and `answers` are from `_certificates`.

        `replaces` has the hosts to which an nginx gateway forwards. Without it, only the list of hosts is written.
        """
        if "certificate" not in own:
            return self.fail(
                [f"The gateway on {gateway} does not answer, so the models that have moved stay here too."]
            )
        asked = {answer["item"]: answer for answer in answers if not answer.get("skipped")}
        if errors := list(map(sentence, check_machines({name: one.get("machine") for name, one in asked.items()}))):
            return self.fail(errors)
        if old := [name for name in replaces or () if self._lacks_agent(asked.get(name, {}))]:
            message = f"The gateway stays as it is, as it would lose the models on {listed(old)}, with no agent there."
            return self.fail([f"{message} Run site.yml there first."])
        entries = [entry for name, one in asked.items() for entry in self._entry(name, one, own["hosts"], gateway)]
        files = {HOSTS_FILE: stored(hosts=entries)}
        return self.deploy(files) if replaces is None else self._deploy_all(gateway, files)

    def _deploy_all(self, gateway: str, hosts: dict[str, str]) -> Result:
        settings = self.settings_in(self.variables)
        result = self.deploy(
            hosts | settings_files(settings) | page_files(),
            gateway_code(gateway, settings, runtime_digest()),
            command=command_script(settings.places),
            current=dict(self._current_models()),
        )
        if not (status := result.pop("status", None)):
            return result
        names = status["names"]
        self.say(f"The lab's endpoint is {gateway_url(gateway, settings)}, with: {', '.join(names) or 'no model yet'}")
        for _, text, _, model in status["findings"]:
            if not model:  # a host's own run has told of that
                self.say(f"Warning: {text}")
        for name in sorted({name for user in settings.gateway_users for name in user.models or ()} - {*names}):
            hint = did_you_mean(name, names)
            self.say(f"Warning: `llm_gateway_users` names `{shown(name)}`, which no host serves.{hint}")
        return result

    def _current_models(self) -> Iterator[tuple[str, list[str]]]:
        """By host, those that this run has brought to what the inventory says."""
        for name in self.variables["ansible_play_hosts_all"]:
            held = self.variables["hostvars"][name]
            if "_serve_done" in held:
                plans = (held.get(key, {}) for key in ("_llm_first_plan", "_llm_second_plan"))
                yield name, [model for plan in plans for model in plan.get("urls", ())]

    def _lacks_agent(self, answer: Answer) -> bool:
        return bool(answer.get("has_models") and not answer["agent"])

    def _entry(self, name: str, answer: Answer, known: list[Answer], gateway: str) -> Iterator[Answer]:
        if "agent" not in answer:
            had = [entry for entry in known if entry["name"] == name]
            cause = "does not answer" if answer.get("unreachable") else f"cannot be asked: {answer.get('msg')}"
            outcome = "the gateway keeps what it knew of it" if had else "the gateway does not know it yet"
            self.say(f"Warning: {name} {cause}, so {outcome}.")
            yield from had
        elif self._lacks_agent(answer):
            self.say(f"Warning: {name} has no agent, so the gateway leaves its models out. Run site.yml there.")
        elif agent := answer["agent"]:
            given = read_settings(self._templar, self.variables["hostvars"][name], "address").address
            if address := "127.0.0.1" if name == gateway else given or next(iter(answer["addresses"]), None):
                yield {"name": name, "address": with_port(address, agent["port"]), "certificate": agent["certificate"]}
            else:
                self.say(f"Warning: {name} has no IPv4 address, so the gateway leaves it out. Set `llm_address` there.")
