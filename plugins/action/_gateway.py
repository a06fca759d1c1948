"""Configures the gateway from what each host has deployed, whether or not that host is in this run."""

from __future__ import annotations

from typing import Any

from ..module_utils._paths import GATEWAY_FOLDER
from ..plugin_utils._actions import Action, Result
from ..plugin_utils._addresses import with_port
from ..plugin_utils._changes.jobs import gateway_account
from ..plugin_utils._gateway.backends import Backend, backends_of
from ..plugin_utils._gateway.configuration import gateway_unit, public_files, secret_files
from ..plugin_utils._problems import BadInput
from ..plugin_utils._variables import read_settings

_OWN = ("gateway_listen", "gateway_port", "gateway_api_key", "gateway_tls_certificate", "gateway_tls_key")


class ActionModule(Action):
    def act(self) -> Result:
        settings = read_settings(self._templar, self.variables, *_OWN, "api_key", "user", "allow_from")
        if not (key := settings.gateway_api_key or settings.api_key):
            raise BadInput(f"The gateway on {self.host} has no key for its clients. Set `llm_gateway_api_key`.")
        # Not as an argument, since the answers hold keys.
        answers = {answer["item"]: answer for answer in self.variables["_gateway_asked"]["results"]}
        stored = [Backend(**entry) for entry in answers[self.host].get("forwarded", [])]
        asked = [answer for answer in answers.values() if not answer.get("skipped")]
        backends = [backend for answer in asked for backend in self._backends(answer, stored)]
        result = self.module(
            "_gateway",
            files=public_files(backends, settings),
            secrets=secret_files(backends, key),
            unit=gateway_unit(GATEWAY_FOLDER, settings),
            account=gateway_account(settings),
        )
        address = self.host if settings.gateway_listen in ("0.0.0.0", "::") else settings.gateway_listen
        url = f"http{'s' * bool(settings.gateway_tls_key)}://{with_port(address, settings.gateway_port)}/v1"
        names = sorted({name for backend in backends for name in backend.names})
        self.say(f"The lab's endpoint is {url}, with: {', '.join(names) or 'no model yet'}")
        return result

    def _backends(self, answer: dict[str, Any], stored: list[Backend]) -> list[Backend]:
        host = answer["item"]
        if "models" not in answer:
            self.say(f"Warning: {host} does not answer, so the gateway keeps the models that it last had.")
            return [backend for backend in stored if backend.host == host]
        settings = read_settings(self._templar, self.variables["hostvars"][host], "address")
        found = list(backends_of(host, answer, settings, is_gateway=host == self.host))
        for reason in [entry for entry in found if isinstance(entry, str)]:
            self.say(f"Warning: {reason}")
        return [entry for entry in found if isinstance(entry, Backend)]
