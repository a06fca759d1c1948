"""What the actions that plan and configure a gateway share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._contract.digest import digest
from ...module_utils._contract.services import ALERTS_FILE, Code, ServiceSpec
from ...module_utils._contract.survey import GatewayFacts
from .._config.settings import Settings
from .._planner.firewall import check_clients_way
from .._planner.gateway import check_backends, check_users
from .._planner.undefined import check_gateway_guards
from .._planner.user_checks import check_user_keys
from .._render.gateway import settings_files, users_of
from .._types.problems import BadInput, Problem
from .action import Result
from .hosts import HostAction
from .variables import read_settings

_SETTINGS = (
    *("gateway_listen", "gateway_port", "gateway_tls_certificate", "gateway_tls_key", "gateway_usage_days"),
    *("gateway_api_key", "gateway_users", "api_key", "user", "allow_from", "prefix", "bundle"),
    *("gateway_groups", "alert_webhook", "weights_dir"),
)


class GatewayAction(HostAction):
    def settings_in(self, variables: Mapping[str, Any]) -> Settings:
        return read_settings(self.templar_of(variables), variables, *_SETTINGS)

    def describe(self, code: Code, settings: Settings) -> GatewayFacts:
        alerts = digest(settings_files(settings)[ALERTS_FILE])
        found: GatewayFacts = self.call("service.gateway_facts", code=code, users=users_of(settings), alerts=alerts)[
            "gateway"
        ]
        return found

    def deploy(self, files: dict[str, str], code: Code | None = None, **options: Any) -> Result:
        spec: ServiceSpec = {"name": "gateway", "files": files, "code": code}
        return self.call("service.deploy", spec=spec, **options)

    def problems(self, settings: Settings, found: GatewayFacts) -> list[Problem]:
        known = found["models"].keys() & self.all_hosts
        return [
            *check_users(found["users"]["removed"] if found["users"] else (), self.variables),
            *check_gateway_guards(self.variables, found),
            *check_clients_way(found["firewall"], settings),
            *check_backends(self.host, found["models"], {host: self.has_list(host) for host in known}),
            *check_user_keys(settings.gateway_users, dict(self._model_keys()) if settings.gateway_users else {}),
        ]

    def _model_keys(self) -> Iterator[tuple[str, str | None]]:
        for host in filter(self.has_list, self.all_hosts):
            with contextlib.suppress(BadInput):  # the host's own plan reports it
                found = read_settings(self._templar, self.variables["hostvars"][host], "api_key", "api_keys")
                yield f"the models on {host}", found.api_key
                yield from ((f"{model} on {host}", key) for model, key in found.api_keys.items())
