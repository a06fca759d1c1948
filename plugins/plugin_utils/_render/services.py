"""The units and the files of the gateway and of the agent."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from ...module_utils._contract.paths import is_hidden
from ...module_utils._contract.services import RUNTIME_LINK, SETTINGS_FILE, Code, Name, ServiceSpec, folder_of, unit_of
from .._install.toolchain import relay_folder
from .._types.places import Places
from .templates import render_template


def stored(**content: object) -> str:
    return json.dumps({"format": 1, **content}, indent=1) + "\n"


def code_of(name: Name, places: Places, runtime_digest: str, listen: str, allowed: Sequence[str] = ()) -> Code:
    account = places.gateway_account if name == "gateway" else places.agent_account
    values = {"name": name, "account": account, "runtime": f"{folder_of(name)}/{RUNTIME_LINK}"}
    bound = [places.prefix] if is_hidden(places.prefix) else []
    return {
        "account": account,
        "python": relay_folder(places),
        "runtime": f"{places.prefix}/runtime/{runtime_digest}",
        "units": {
            unit_of(name): render_template("relay.service.j2", **values, bound=bound),
            unit_of(name, "socket"): render_template("relay.socket.j2", name=name, listen=listen, allowed=[*allowed]),
        },
    }


def agent_spec(
    places: Places, runtime_digest: str, port: int, gateways: Collection[str], allowed: Sequence[str]
) -> ServiceSpec:
    """It listens on every address, so that a further gateway changes only its filter, and restarts nothing."""
    code = code_of("agent", places, runtime_digest, f"0.0.0.0:{port}", allowed)
    return {"name": "agent", "files": {SETTINGS_FILE: stored(gateways=sorted(gateways))}, "code": code}
