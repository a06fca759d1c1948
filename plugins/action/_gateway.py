"""Configures the gateway from what each host has deployed, whether or not that host is in this run."""

from __future__ import annotations

from typing import Any

from ..module_utils._contract.backends import Backend, StatusPort, read_backends, read_status_ports
from ..module_utils._contract.distributions import Distribution
from ..plugin_utils._actions import Result
from ..plugin_utils._changes.runtime import runtime_arguments, runtime_digest
from ..plugin_utils._config.inventory import read_settings
from ..plugin_utils._core.problems import did_you_mean
from ..plugin_utils._core.secrecy import shown
from ..plugin_utils._gateways import GatewayAction
from ..plugin_utils._lab.comparison import check_machines
from ..plugin_utils._render.backends import backends_of, status_port_of
from ..plugin_utils._render.gateway import gateway_units, gateway_url, public_files, secret_files, users_of
from ..plugin_utils._render.helper_units import command_script
from ..plugin_utils._report.table import sentence


class ActionModule(GatewayAction):
    def act(self, gateway: str, only_if_set_up: bool = False, must_answer: bool = False) -> Result:
        variables = self.variables_of(gateway)
        # Not as an argument, since the answers hold keys.
        answers = {answer["item"]: answer for answer in self.variables["_gateway_asked"]["results"]}
        if must_answer and "models" not in answers[gateway]:
            return self.fail(
                [f"The gateway on {gateway} does not answer, so the models that have moved stay here too."]
            )
        if only_if_set_up and not answers[gateway].get("is_gateway"):
            return {"changed": False}
        settings, stored = self.settings_in(variables), answers[gateway].get("forwarded", "")
        asked = [answer for answer in answers.values() if not answer.get("skipped")]
        # Its plan has said all this, unless the role runs alone or after a failure.
        problems = self.problems(gateway, variables, settings, answers[gateway].get("users", ()), read_backends(stored))
        problems += check_machines({answer["item"]: answer.get("machine") for answer in asked})
        if errors := [sentence(problem) for problem in problems if problem.severity == "error"]:
            return self.fail(errors)
        for problem in problems:
            self.say(f"Warning: {problem.message}")
        users = users_of(settings, gateway)
        backends = [one for answer in asked for one in self._backends(answer, read_backends(stored), gateway)]
        serving = [one for one in asked if one["item"] != gateway or one.get("models") or one.get("status")]
        hosts = [self._status_port(answer, read_status_ports(stored), gateway) for answer in serving]
        url = gateway_url(gateway, settings)
        result = self.module(
            "_gateway",
            files=public_files(backends, settings, answers[gateway].get("js_module", Distribution.js_module)),
            secrets=secret_files(backends, hosts, users),
            units=gateway_units(url, settings),
            account=settings.places.gateway_account,
            command=command_script(settings.places),
            runtime=settings.places.runtime,
        )
        if result.pop("runtime") != runtime_digest():  # for `gpulab`, on a gateway that serves no model
            self.module("_runtime", **runtime_arguments(f"{settings.prefix}/runtime"))
            result["changed"] = True
        names = sorted({name for backend in backends for name in backend.names})
        self.say(f"The lab's endpoint is {url}, with: {', '.join(names) or 'no model yet'}")
        for name in sorted({name for user in users for name in user.models or ()} - {*names}):
            hint = did_you_mean(name, names)
            self.say(f"Warning: `llm_gateway_users` names `{shown(name)}`, which no host serves.{hint}")
        return result

    def _status_port(self, answer: dict[str, Any], stored: list[StatusPort], gateway: str) -> StatusPort:
        host = answer["item"]
        if "models" not in answer:
            return next((one for one in stored if one.name == host), StatusPort(host, None, None))
        settings = read_settings(self._templar, self.variables["hostvars"][host], "address")
        return status_port_of(host, answer["status"], answer["addresses"], settings, is_gateway=host == gateway)

    def _backends(self, answer: dict[str, Any], stored: list[Backend], gateway: str) -> list[Backend]:
        host = answer["item"]
        if "models" not in answer:
            self.say(f"Warning: {host} does not answer, so the gateway keeps the models that it last had.")
            return [backend for backend in stored if backend.host == host]
        if answer["fault"]:
            self.say(f"Warning: on {host}, {answer['fault']}. The gateway goes by the units there.")
        variables = self.variables["hostvars"][host]
        settings, is_planned = read_settings(self._templar, variables, "address"), "_llm_first_plan" in variables
        found = list(
            backends_of(
                host, answer["models"], answer["addresses"], settings, is_gateway=host == gateway, is_planned=is_planned
            )
        )
        for reason in [entry for entry in found if isinstance(entry, str)]:
            self.say(f"Warning: {reason}")
        return [entry for entry in found if isinstance(entry, Backend)]
