"""The gateway and the agent on a host: their units and files, and what a run hands over to deploy one."""

from __future__ import annotations

from typing import Literal, Mapping, TypedDict, get_args

from .digest import digest
from .unit_files import settings_named

Name = Literal["gateway", "agent"]
_FOLDERS, _RUN = "/etc/gpulab", "/run/gpulab"
_FIXED = {"socket": "ListenStream", "service": "User"}
LISTENER = 3  # the descriptor that systemd passes

# In a service's folder. The first two are links to the code that it runs.
PYTHON_LINK, RUNTIME_LINK = "python", "runtime"
SETTINGS_FILE, USERS_FILE, HOSTS_FILE = "settings.json", "users.json", "hosts.json"
ALERTS_FILE = "alerts.json"  # apart from the settings, which anyone can read
CERTIFICATE_FILE, KEY_FILE = "certificate.pem", "key.pem"  # its own, for the other side
CLIENTS_TLS_FILE = "tls.pem"  # a copy of the admin's certificate and key, which only root can read
UNLOADED_FILE = "unloaded"  # while the others are ahead of the process


def folder_of(name: Name) -> str:
    return f"{_FOLDERS}/{name}"


def unit_of(name: Name, kind: str = "service") -> str:
    return f"gpulab-{name}.{kind}"


def control_socket(name: Name) -> str:
    return f"{_RUN}-{name}/control"


def trusted_file(gateway: str) -> str:
    """In an agent's folder."""
    return f"gateway-{digest(gateway)}.pem"


def needs_restart(units: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """Other changes of its units wait for the next start, so that an upgrade cuts nothing."""
    fixed = {unit_of(name, kind): key for name in get_args(Name) for kind, key in _FIXED.items()}
    return any(
        settings_named(units.get(unit, ""), fixed[unit]) != settings_named(text, fixed[unit])
        for unit, text in wanted.items()
        if unit in fixed
    )


class Code(TypedDict):
    account: str
    python: str  # the folder of its install
    runtime: str  # and that of our code
    units: dict[str, str]


class ServiceSpec(TypedDict):
    name: Name
    files: dict[str, str]
    code: Code | None  # None changes only the files, and only where the service is deployed


class ServiceFacts(TypedDict):
    python: str | None
    runtime: str | None
    settings: str
    is_loaded: bool


class AgentFacts(TypedDict):
    port: int | None  # None where there is no agent
    certificate: str
    trusted: dict[str, str]  # the gateways' certificates, by their files
    addresses: list[str]
    has_models: bool
    machine: str | None


class StoredHost(TypedDict):
    """In a gateway's hosts.json."""

    name: str
    address: str  # with the agent's port
    certificate: str
