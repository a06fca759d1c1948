"""A port for each model, and who may reach it."""

from __future__ import annotations

import ipaddress
import itertools
from collections.abc import Mapping

from ...module_utils._paths import unit_name
from .._hosts.held import Held
from .._hosts.host import Host
from .._problems import Problem, error, warning
from .._wishes.wish import Wish

FIRST_PORT = 8000
_PRIVILEGED = 1024


def assign_ports(
    wishes: Mapping[str, Wish], held: Mapping[str, Held], set_aside: Mapping[int, str], host: Host
) -> tuple[dict[str, int], list[Problem]]:
    """The user's ports first, then the held ones, then free ones in the order of the names."""
    up = {name for name, unit in host.units.items() if unit.ours and unit.up}
    records = [*host.state.models.items(), *host.deployed.items()]
    ours = {record.port for name, record in records if up & {unit_name(name), *record.front}}
    strangers = host.ports - ours
    internal = {int(text) for wish in wishes.values() if (text := dict(wish.env).get("VLLM_PORT", "")).isdecimal()}
    owners = dict(set_aside)
    ports: dict[str, int] = {}
    problems: list[Problem] = []

    started_first = sorted(wishes.items(), key=lambda pair: (pair[1].state != "started", pair[0]))
    for name, wish in started_first:
        if wish.port:
            ports[name] = wish.port
            if wish.state == "started":
                problems += _check(wish, wish.port, owners.get(wish.port), strangers, internal)
            owners.setdefault(wish.port, name)
    for name, wish in started_first:
        if name not in ports and (port := held[name].port) and port not in owners:
            ports[name], owners[port] = port, name
            problems += _check(wish, port, None, strangers, internal) if wish.state == "started" else []
    free = (port for port in itertools.count(FIRST_PORT) if port not in {*owners, *strangers, *internal})
    for name in sorted(wishes.keys() - ports.keys()):
        ports[name] = next(free)
        if former := held[name].port:
            problems.append(
                warning(name, "port", f"Its port goes from {former} to {ports[name]}: {owners[former]} takes it.")
            )
    return ports, problems


def _check(wish: Wish, port: int, owner: str | None, strangers: frozenset[int], internal: set[int]) -> list[Problem]:
    faults = {
        f"Port {port} is also that of {owner}, and requests would go to either. Change `port`.": owner,
        f"Another program listens on port {port}. Stop it, or change `port`.": port in strangers,
        f"Port {port} is also VLLM_PORT, which is for vLLM's own processes. Change one.": port in internal,
        f"Port {port} is for root, and models run unprivileged. Use {_PRIVILEGED} or higher.": port < _PRIVILEGED,
    }
    report = warning if "port" in wish.ignore else error
    return [report(wish.name, "port", message) for message, applies in faults.items() if applies][:1]


def check_exposure(wish: Wish, address: str, has_key: bool) -> list[Problem]:
    if has_key or wish.state != "started" or ipaddress.ip_address(address).is_loopback:
        return []
    message = f"It listens on {address} with no key, so anyone on the network can use it. Set `llm_api_key`."
    return [(warning if "exposure" in wish.ignore else error)(wish.name, "exposure", message)]
