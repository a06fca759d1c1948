"""The agent, through which a host's models reach the lab's gateways."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...module_utils._contract.migrations import STATUS_UNITS
from ...module_utils._contract.paths import UNITS
from ...module_utils._contract.services import ServiceSpec, unit_of
from ...module_utils._contract.unit_files import settings_named
from .._config.settings import Settings
from .._render.services import agent_spec
from .._types.host import Host
from .._types.problems import Problem, error
from .gateway_checks import Gateways

AGENT = "the agent"  # where a job names who waits for it
_LOOPBACK = "127.0.0.1"
_SOCKET = unit_of("agent", "socket")


def plan_agent(gateways: Gateways, runtime_digest: str, settings: Settings, host: Host) -> ServiceSpec | None:
    takes_part = settings.present_models or (settings.lab_models and settings.lab_models.names)
    if not (gateways and takes_part and host.machine.systemd):
        return None
    allowed = {address for name, found in gateways.items() for address in ([_LOOPBACK] if name == host.name else found)}
    if any(not found for name, found in gateways.items() if name != host.name):  # that gateway does not answer now
        allowed |= {address for line in _deployed("IPAddressAllow", host) for address in line.split()}
    return agent_spec(settings.places, runtime_digest, settings.status_port, gateways, sorted(allowed or [_LOOPBACK]))


def check_agent(model_ports: Collection[int | None], settings: Settings, host: Host) -> Iterator[Problem]:
    port = settings.status_port
    is_ours = any(listen.endswith(f":{port}") for listen in _deployed("ListenStream", host))
    if not port:
        message = "`llm_status_port: false` cannot go with a gateway, which reaches the models through that port."
        yield error(None, "input", f"{message} Take the line out, or name a port, and open it to the gateway.")
    elif port in model_ports or (port in host.ports and not is_ours):
        message = f"Port {port} is taken, and the gateway needs it to reach this host's models."
        yield error(None, "port", f"{message} Name another in `llm_status_port`.")
    for unit in (unit_of("agent"), _SOCKET):
        if unit in host.units and not host.units[unit].ours:
            yield error(
                None, "host", f"{UNITS}/{unit} is masked, or someone else's. Move it away, and it will be ours."
            )


def _deployed(setting: str, host: Host) -> list[str]:
    units = [unit for name in (_SOCKET, *STATUS_UNITS) if (unit := host.units.get(name)) and unit.ours]
    return [value for unit in units for value in settings_named(unit.text, setting)]
