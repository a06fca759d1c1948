"""Configures the gateway from what each host has deployed, whether or not that host is in this run."""

from __future__ import annotations

from typing import Any

from ..module_utils._contract.backends import Backend, read_backends
from ..module_utils._contract.paths import with_port
from ..plugin_utils._actions import Action, Result
from ..plugin_utils._changes.runtime import runtime_arguments, runtime_digest
from ..plugin_utils._config.inventory import read_settings
from ..plugin_utils._core.problems import BadInput
from ..plugin_utils._render.backends import backends_of
from ..plugin_utils._render.gateway import gateway_unit, public_files, secret_files
from ..plugin_utils._render.helper_units import command_script

_OWN = ("gateway_listen", "gateway_port", "gateway_api_key", "gateway_tls_certificate", "gateway_tls_key")


class ActionModule(Action):
    def act(self, gateway: str, only_if_set_up: bool = False) -> Result:
        variables = self.variables if gateway == self.host else self.variables["hostvars"][gateway]
        # Not as an argument, since the answers hold keys.
        answers = {answer["item"]: answer for answer in self.variables["_gateway_asked"]["results"]}
        if only_if_set_up and not answers[gateway].get("is_gateway"):
            return {"changed": False}
        settings = read_settings(self._templar, variables, *_OWN, "api_key", "user", "allow_from", "prefix")
        if not (key := settings.gateway_api_key or settings.api_key):
            raise BadInput(f"The gateway on {gateway} has no key for its clients. Set `llm_gateway_api_key`.")
        stored = read_backends(answers[gateway].get("forwarded", ""))
        asked = [answer for answer in answers.values() if not answer.get("skipped")]
        backends = [backend for answer in asked for backend in self._backends(answer, stored, gateway)]
        address = gateway if settings.gateway_listen in ("0.0.0.0", "::") else settings.gateway_listen
        url = f"http{'s' * bool(settings.gateway_tls_key)}://{with_port(address, settings.gateway_port)}/v1"
        result = self.module(
            "_gateway",
            files=public_files(backends, settings),
            secrets=secret_files(backends, key),
            unit=gateway_unit(url, settings),
            account=settings.places.gateway_account,
            command=command_script(settings.places),
            runtime=settings.places.runtime,
        )
        if result.pop("runtime") != runtime_digest():  # for `gpulab`, on a gateway that serves no model
            self.module("_runtime", **runtime_arguments(f"{settings.prefix}/runtime"))
            result["changed"] = True
        names = sorted({name for backend in backends for name in backend.names})
        self.say(f"The lab's endpoint is {url}, with: {', '.join(names) or 'no model yet'}")
        return result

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
