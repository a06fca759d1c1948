"""What a host has of a gateway and an agent. None of it is a key."""

from __future__ import annotations

import os
from pathlib import Path

from .._contract.machine import machine_identity
from .._contract.paths import UNITS
from .._contract.services import (
    CERTIFICATE_FILE,
    PYTHON_LINK,
    RUNTIME_LINK,
    SETTINGS_FILE,
    UNLOADED_FILE,
    AgentFacts,
    Name,
    ServiceFacts,
    folder_of,
    unit_of,
)
from .._contract.unit_files import settings_named
from .._system.files import read_text
from .network import addresses


def runtime_version(link: Path) -> str | None:
    return os.path.basename(os.path.realpath(link)) if os.path.exists(link / "__main__.py") else None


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


def describe_agent() -> AgentFacts:
    folder = Path(folder_of("agent"))
    listen = settings_named(read_text(Path(UNITS, unit_of("agent", "socket"))), "ListenStream")
    certificate = read_text(folder / CERTIFICATE_FILE) if listen else ""
    return {
        "port": int(listen[0].rpartition(":")[2]) if certificate else None,
        "certificate": certificate,
        "trusted": {path.name: read_text(path) for path in folder.glob("gateway-*.pem")},
        "addresses": list(addresses()) if certificate else [],
        "has_models": any(Path(UNITS).glob("llm-*.service")),
        "machine": machine_identity(),
    }
