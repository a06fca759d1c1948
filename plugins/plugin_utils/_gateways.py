"""What the actions that plan and configure a gateway share."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..module_utils._contract.backends import Backend
from ._config.inventory import read_settings
from ._config.settings import Settings
from ._core.problems import BadInput, Problem
from ._planner.gateway import check_backends, check_users
from ._planner.user_checks import check_user_keys
from ._planning import PlanningAction

_SETTINGS = (
    *("gateway_listen", "gateway_port", "gateway_tls_certificate", "gateway_tls_key", "gateway_usage_days"),
    *("gateway_api_key", "gateway_users", "api_key", "user", "allow_from", "prefix"),
)


class GatewayAction(PlanningAction):
    def variables_of(self, gateway: str) -> Mapping[str, Any]:
        return self.variables if gateway == self.host else self.held_by(gateway)

    def settings_in(self, variables: Mapping[str, Any]) -> Settings:
        return read_settings(self.templar_of(variables), variables, *_SETTINGS)

    def problems(
        self,
        gateway: str,
        defined: Collection[str],
        settings: Settings,
        people: Collection[str],
        had: Sequence[Backend],
    ) -> list[Problem]:
        """`people` are the users that it would lose without `llm_gateway_users`, and `had` its backends."""
        known = {backend.host for backend in had} & {*self.variables["groups"]["all"]}
        return [
            *check_users(people, defined),
            *check_backends(gateway, had, {host: self.has_list(host) for host in known}),
            *check_user_keys(settings.gateway_users, dict(self._model_keys()) if settings.gateway_users else {}),
        ]

    def _model_keys(self) -> Iterator[tuple[str, str | None]]:
        for host in filter(self.has_list, self.variables["groups"]["all"]):
            with contextlib.suppress(BadInput):  # the host's own plan reports it
                found = read_settings(self._templar, self.variables["hostvars"][host], "api_key", "api_keys")
                yield f"the models on {host}", found.api_key
                yield from ((f"{model} on {host}", key) for model, key in found.api_keys.items())
