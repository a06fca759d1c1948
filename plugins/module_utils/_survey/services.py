"""What a host has of a gateway and an agent. None of it is a key."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Sequence

from .._contract.migrations import BACKENDS_FILE, TABLE_FILE, models_in_backends, users_in_table
from .._contract.paths import GATEWAY_MEMORY, GATEWAY_UNIT, UNITS
from .._contract.records import finished_work
from .._contract.services import (
    PYTHON_LINK,
    RUNTIME_LINK,
    SETTINGS_FILE,
    UNLOADED_FILE,
    USERS_FILE,
    Code,
    Name,
    ServiceFacts,
    folder_of,
)
from .._contract.survey import GatewayFacts
from .._contract.users import user_changes
from .._system.files import read_json, read_text
from .access import Account
from .deployed import runtime_version


def describe(name: Name) -> ServiceFacts:
    folder = folder_of(name)
    links = (f"{folder}/{link}" for link in (PYTHON_LINK, RUNTIME_LINK))
    python, runtime = (os.readlink(link) if os.path.islink(link) else None for link in links)
    return {
        "python": python,
        "runtime": runtime,
        "settings": read_text(Path(folder, SETTINGS_FILE)),
        "is_loaded": not os.path.exists(f"{folder}/{UNLOADED_FILE}"),
    }


def describe_gateway(code: Code, users: Sequence[dict[str, Any]]) -> GatewayFacts:
    """Beside the code and the users that it is to have."""
    folder, service = Path(folder_of("gateway")), describe("gateway")
    stored = folder / (USERS_FILE if service["runtime"] else TABLE_FILE)
    had = read_json(stored).get("users", []) if service["runtime"] else users_in_table(read_text(stored))
    return {
        "service": service,
        "units": {name: read_text(Path(UNITS, name)) for name in code["units"]},
        "is_enabled": Path(UNITS, "multi-user.target.wants", GATEWAY_UNIT).is_symlink(),
        "is_nginx": not service["runtime"] and (folder / BACKENDS_FILE).exists(),
        "has_python": bool(finished_work(Path(code["python"]))),
        "runtime": runtime_version(Path(code["runtime"]).with_name("current")),
        "has_account": Account.named(code["account"]).uid is not None,
        "models": _forwarded() if service["runtime"] else models_in_backends(read_text(folder / BACKENDS_FILE)),
        "users": None if stored.exists() and not os.access(stored, os.R_OK) else user_changes(had, users),
    }


def _forwarded() -> dict[str, list[str]]:
    hosts = read_json(Path(GATEWAY_MEMORY)).get("hosts", {})
    served = {host: [one["report"]["name"] for one in kept if one["report"]["names"]] for host, kept in hosts.items()}
    return {host: models for host, models in served.items() if models}
