"""What a gateway is told: its users, its settings and its page."""

from __future__ import annotations

from typing import Any

from ...module_utils._contract.paths import GATEWAY_UNIT, PRUNE_UNIT, with_port
from ...module_utils._contract.services import ALERTS_FILE, SETTINGS_FILE, USERS_FILE, Code
from ...module_utils._contract.unit_files import with_note
from ...module_utils._contract.users import DEFAULT_USER
from .._config.settings import Settings
from .._config.users import UserSpec, hash_of
from .._types.problems import BadInput
from .services import code_of, stored
from .templates import compile_early, render_template, role_files

# Only a run with a gateway imports this, and then each host's plan needs these for its agent.
compile_early("relay.service.j2", "relay.socket.j2")


def check_keys(settings: Settings, gateway: str) -> None:
    key = settings.gateway_api_key or settings.api_key
    if not (key or settings.gateway_users):
        raise BadInput(f"The gateway on {gateway} has no key for its clients. Set `llm_gateway_api_key`.")
    for user in settings.gateway_users:
        if key and user.key_sha256 == hash_of(key):
            raise BadInput(f"The user {user.name} has the gateway's own key, which is an admin's. Give them another.")


def users_of(settings: Settings) -> list[dict[str, Any]]:
    key = settings.gateway_api_key or settings.api_key
    default = [UserSpec(DEFAULT_USER, hash_of(key), {"admin": True})] if key else []
    return [{"name": one.name, "key_sha256": one.key_sha256, **one.settings} for one in [*default, *settings.users]]


def gateway_url(gateway: str, settings: Settings) -> str:
    address = gateway if settings.gateway_listen in ("0.0.0.0", "::") else settings.gateway_listen
    return f"{'https' if settings.gateway_tls_key else 'http'}://{with_port(address, settings.gateway_port)}/v1"


def settings_files(settings: Settings) -> dict[str, str]:
    certificate, key = settings.gateway_tls_certificate, settings.gateway_tls_key
    if bool(certificate) != bool(key):
        raise BadInput("TLS needs both `llm_gateway_tls_certificate` and `llm_gateway_tls_key`. Set the other.")
    return {
        SETTINGS_FILE: stored(allow_from=settings.allow_from, tls=[certificate, key] if key else None),
        ALERTS_FILE: stored(webhook=settings.alert_webhook),
        USERS_FILE: stored(users=users_of(settings)),
    }


def page_files() -> dict[str, str]:
    return role_files("gateway/files")


def gateway_code(gateway: str, settings: Settings, runtime_digest: str) -> Code:
    places = settings.places
    code = code_of("gateway", places, runtime_digest, with_port(settings.gateway_listen, settings.gateway_port))
    values = {"account": places.gateway_account, "runtime": places.runtime, "days": settings.gateway_usage_days}
    units = {name: render_template(f"{name}.j2", **values) for name in (f"{PRUNE_UNIT}.timer", f"{PRUNE_UNIT}.service")}
    units[GATEWAY_UNIT] = with_note(code["units"][GATEWAY_UNIT], {"url": gateway_url(gateway, settings)})
    return {**code, "units": code["units"] | units}
