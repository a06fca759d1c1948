"""What a host has of a gateway. None of it is a key."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Sequence

from .._contract.digest import digest
from .._contract.machine import machine_identity
from .._contract.migrations import (
    BACKENDS_FILE,
    NGINX_CONFIG,
    TABLE_FILE,
    models_in_backends,
    settings_in_nginx,
    users_in_table,
)
from .._contract.paths import GATEWAY_MEMORY, GATEWAY_UNIT, PRUNE_UNIT, UNITS
from .._contract.records import finished_work
from .._contract.services import (
    ALERTS_FILE,
    CERTIFICATE_FILE,
    HOSTS_FILE,
    SETTINGS_FILE,
    USERS_FILE,
    Code,
    folder_of,
    unit_of,
)
from .._contract.survey import GatewayFacts, GuardFacts
from .._contract.unit_files import settings_named
from .._contract.users import user_changes
from .._survey import firewall
from .._survey.access import Account
from .._survey.network import outward_addresses
from .._survey.services import describe, runtime_version
from .._system.files import read_json, read_text
from .certificates import has_key_pair


def describe_gateway(code: Code, users: Sequence[dict[str, Any]], alerts: str) -> GatewayFacts:
    """Beside the code and the users that it is to have, and the digest of its file for alerts."""
    folder, service = Path(folder_of("gateway")), describe("gateway")
    stored = folder / (USERS_FILE if service["runtime"] else TABLE_FILE)
    had = read_json(stored).get("users", []) if service["runtime"] else users_in_table(read_text(stored))
    return {
        "addresses": outward_addresses(),
        "machine": machine_identity(),
        "service": service,
        "units": {name: read_text(Path(UNITS, name)) for name in code["units"]},
        "is_enabled": Path(UNITS, "multi-user.target.wants", GATEWAY_UNIT).is_symlink(),
        "is_nginx": not service["runtime"] and (folder / BACKENDS_FILE).exists(),
        "has_python": bool(finished_work(Path(code["python"]))),
        "runtime": runtime_version(Path(code["runtime"]).with_name("current")),
        "has_account": Account.named(code["account"]).uid is not None,
        "guards": _guards(folder),
        "firewall": firewall.describe(),
        "models": _forwarded() if service["runtime"] else models_in_backends(read_text(folder / BACKENDS_FILE)),
        "users": None if stored.exists() and not os.access(stored, os.R_OK) else user_changes(had, users),
        "has_other_alerts": os.access(folder / ALERTS_FILE, os.R_OK)
        and digest(read_text(folder / ALERTS_FILE)) != alerts,
        "certificate": read_text(folder / CERTIFICATE_FILE) if has_key_pair(folder) else "",
        "hosts": read_json(folder / HOSTS_FILE).get("hosts", []),
    }


def _guards(folder: Path) -> GuardFacts:
    settings = read_json(folder / SETTINGS_FILE) or settings_in_nginx(read_text(folder / NGINX_CONFIG))
    listen = settings_named(read_text(Path(UNITS, unit_of("gateway", "socket"))), "ListenStream")
    days = re.search(r"prune-usage (\d+)", read_text(Path(UNITS, f"{PRUNE_UNIT}.service")))
    return {
        "filter": settings.get("allow_from") is not None,
        "tls": bool(settings.get("tls")),
        "alerts": bool(read_json(folder / ALERTS_FILE).get("webhook")),
        "listen": listen[0] if listen else settings.get("listen", ""),
        "days": int(days[1]) if days else 0,
    }


def _forwarded() -> dict[str, list[str]]:
    hosts = read_json(Path(GATEWAY_MEMORY)).get("hosts", {})
    served = {host: [one["report"]["name"] for one in kept if one["report"]["names"]] for host, kept in hosts.items()}
    return {host: models for host, models in served.items() if models}
