"""A port for each model, and who may reach it."""

from __future__ import annotations

import ipaddress
import itertools
from collections.abc import Collection, Mapping

from ...module_utils._contract.paths import unit_name
from ...module_utils._contract.state import SavedModel
from .._engines import ENGINES
from .._types.host import Host
from .._types.problems import Problem, error, warning
from .._types.spec import ModelSpec

FIRST_PORT = 8000
_FIRST_ENGINE_PORT = 28000  # below those of the models that span hosts, and those that Linux hands out
_PRIVILEGED = 1024


def assign_ports(
    specs: Mapping[str, ModelSpec], saved: Mapping[str, SavedModel], set_aside: Mapping[int, str], host: Host
) -> tuple[dict[str, int], list[Problem]]:
    """The user's ports first, then the saved ones, then free ones in the order of the names."""
    strangers = _strangers(host)
    internal = {
        port: use
        for engine in ENGINES.values()
        for spec in specs.values()
        for port, use in engine.internal_ports(spec).items()
    }
    owners = dict(set_aside)
    ports: dict[str, int] = {}
    problems: list[Problem] = []

    started_first = sorted(specs.items(), key=lambda pair: (not pair[1].serves, pair[0]))
    for name, spec in started_first:
        if spec.port:
            ports[name] = spec.port
            if spec.serves:
                problems += _check(spec, spec.port, owners.get(spec.port), strangers, internal)
            owners.setdefault(spec.port, name)
    for name, spec in started_first:
        if name not in ports and (port := saved[name].port) and port not in owners:
            ports[name], owners[port] = port, name
            problems += _check(spec, port, None, strangers, internal) if spec.serves else []
    free = (port for port in itertools.count(FIRST_PORT) if port not in {*owners, *strangers, *internal})
    for name in sorted(specs.keys() - ports.keys()):
        ports[name] = next(free)
        if former := saved[name].port:
            problems.append(
                warning(name, "port", f"Its port goes from {former} to {ports[name]}: {owners[former]} takes it.")
            )
    return ports, problems


def assign_engine_ports(
    specs: Mapping[str, ModelSpec], saved: Mapping[str, SavedModel], taken: Collection[int], host: Host
) -> dict[str, int]:
    """For the engines of on-demand models, behind their proxies."""
    avoided = {*taken, *_strangers(host)}
    avoided |= {port for engine in ENGINES.values() for spec in specs.values() for port in engine.internal_ports(spec)}
    had = {name: model.info.engine_port for name, model in saved.items() if model.info}
    free = (port for port in itertools.count(_FIRST_ENGINE_PORT) if port not in {*avoided, *had.values()})
    return {
        name: port if (port := had.get(name)) and port not in avoided else next(free)
        for name, spec in sorted(specs.items())
        if spec.on_demand
    }


def _strangers(host: Host) -> frozenset[int]:
    up = {name for name, unit in host.units.items() if unit.ours and unit.up}
    records = [*host.state.models.items(), *host.deployed.items()]
    running = [record for name, record in records if up & {unit_name(name), *record.proxy_units}]
    return host.ports - {port for one in running for port in (one.port, one.info and one.info.engine_port)}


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
    if has_key or not spec.serves or ipaddress.ip_address(address).is_loopback:
        return []
    message = f"It listens on {address} with no key, so anyone on the network can use it. Set `llm_api_key`."
    return [(warning if "exposure" in spec.ignore else error)(spec.name, "exposure", message)]
