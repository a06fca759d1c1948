"""What a host has of a gateway. None of it is a key."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from .._contract.backends import BACKENDS_FILE, read_backends, write_backends
from .._contract.files import read_text
from .._contract.paths import GATEWAY_FOLDER, GATEWAY_UNIT, NGINX, UNITS
from .._contract.survey import GatewayFacts
from .._contract.users import TABLE_FILE, user_changes
from . import system


def missing_packages() -> list[str]:
    found = system.distribution()
    if not found.js_package or os.path.exists(found.js_module):
        return []
    return [found.js_package] if os.path.exists(NGINX) else ["nginx", found.js_package]


def describe(wanted_table: str) -> GatewayFacts:
    table = Path(GATEWAY_FOLDER, TABLE_FILE)
    backends = read_backends(read_text(Path(GATEWAY_FOLDER, BACKENDS_FILE)))
    is_hidden = table.exists() and not os.access(table, os.R_OK)
    return {
        "missing_packages": missing_packages(),
        "js_module": system.distribution().js_module,
        "unit": read_text(Path(UNITS, GATEWAY_UNIT)),
        "is_enabled": Path(UNITS, "multi-user.target.wants", GATEWAY_UNIT).is_symlink(),
        "config": read_text(Path(GATEWAY_FOLDER, "nginx.conf")),
        "backends": write_backends([replace(backend, key=None) for backend in backends]),
        "users": None if is_hidden else user_changes(read_text(table), wanted_table),
    }
