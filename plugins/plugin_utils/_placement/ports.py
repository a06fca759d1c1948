"""A port for each model, and who may reach it."""

from __future__ import annotations

import ipaddress
import itertools
from collections.abc import Mapping

from ...module_utils._contract.paths import unit_name
from ...module_utils._contract.state import SavedModel
from .._core.host import Host
from .._core.problems import Problem, error, warning
from .._core.spec import ModelSpec
from .._engines import ENGINES

FIRST_PORT = 8000
_PRIVILEGED = 1024


def assign_ports(
    specs: Mapping[str, ModelSpec], saved: Mapping[str, SavedModel], set_aside: Mapping[int, str], host: Host
) -> tuple[dict[str, int], list[Problem]]:
    """The user's ports first, then the saved ones, then free ones in the order of the names."""
    up = {name for name, unit in host.units.items() if unit.ours and unit.up}
    records = [*host.state.models.items(), *host.deployed.items()]
    ours = {record.port for name, record in records if up & {unit_name(name), *record.proxy_units}}
    strangers = host.ports - ours
    internal = {
        port: use
        for engine in ENGINES.values()
        for spec in specs.values()
        for port, use in engine.internal_ports(spec).items()
    }
    owners = dict(set_aside)
    ports: dict[str, int] = {}
    problems: list[Problem] = []

    started_first = sorted(specs.items(), key=lambda pair: (pair[1].state != "started", pair[0]))
    for name, spec in started_first:
        if spec.port:
            ports[name] = spec.port
            if spec.state == "started":
                problems += _check(spec, spec.port, owners.get(spec.port), strangers, internal)
            owners.setdefault(spec.port, name)
    for name, spec in started_first:
        if name not in ports and (port := saved[name].port) and port not in owners:
            ports[name], owners[port] = port, name
            problems += _check(spec, port, None, strangers, internal) if spec.state == "started" else []
    free = (port for port in itertools.count(FIRST_PORT) if port not in {*owners, *strangers, *internal})
    for name in sorted(specs.keys() - ports.keys()):
        ports[name] = next(free)
        if former := saved[name].port:
            problems.append(
                warning(name, "port", f"Its port goes from {former} to {ports[name]}: {owners[former]} takes it.")
            )
    return ports, problems


def _check(
    spec: ModelSpec, port: int, owner: str | None, strangers: frozenset[int], internal: Mapping[int, str]
) -> list[Problem]:
    faults = {
        f"Port {port} is also that of {owner}, and requests would go to either. Change `port`.": owner,
        f"Another program listens on port {port}. Stop it, or change `port`.": port in strangers,
        f"Port {port} is also {internal.get(port)}. Change one.": port in internal,
        f"Port {port} is for root, and models run unprivileged. Use {_PRIVILEGED} or higher.": port < _PRIVILEGED,
    }
    report = warning if "port" in spec.ignore else error
    return [report(spec.name, "port", message) for message, applies in faults.items() if applies][:1]


def check_exposure(spec: ModelSpec, address: str, has_key: bool) -> list[Problem]:
    if has_key or spec.state != "started" or ipaddress.ip_address(address).is_loopback:
        return []
    message = f"It listens on {address} with no key, so anyone on the network can use it. Set `llm_api_key`."
    return [(warning if "exposure" in spec.ignore else error)(spec.name, "exposure", message)]
