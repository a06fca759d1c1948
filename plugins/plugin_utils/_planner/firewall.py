"""A firewall that would block the gateway, or its way to a host. We change none, and give the command."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_address, ip_network

from ...module_utils._contract.survey import FirewallFacts
from .._config.settings import Settings
from .._types.problems import Problem, warning


def check_clients_way(firewall: FirewallFacts | None, settings: Settings) -> Iterator[Problem]:
    """A rule for any network counts, as that is the admin's choice of clients."""
    port = settings.gateway_port
    if not firewall or ip_address(settings.gateway_listen).is_loopback or _sources(firewall, port):
        return
    message = f"{firewall['name']} blocks port {port}, on which the gateway takes its clients."
    yield warning(None, "port", f"{message} Run `{_opening(firewall, port, None)}` there.")


def check_gateways_way(
    firewall: FirewallFacts | None, port: int, gateways: Mapping[str, Sequence[str]], host: str
) -> Iterator[Problem]:
    for name, addresses in gateways.items():
        if not firewall or name == host or not addresses:
            continue
        if not any(_holds(source, address) for source in _sources(firewall, port) for address in addresses):
            message = f"{firewall['name']} blocks port {port}, by which the gateway on {name} reaches the models here."
            yield warning(None, "port", f"{message} Run `{_opening(firewall, port, addresses[0])}` here.")


def _sources(firewall: FirewallFacts, port: int) -> list[str | None]:
    return [rule["source"] for rule in firewall["open"] if rule["first"] <= port <= rule["last"]]


def _holds(source: str | None, address: str) -> bool:
    try:
        return source is None or ip_address(address) in ip_network(source, strict=False)
    except ValueError:  # a set of addresses, which may hold it
        return True


def _opening(firewall: FirewallFacts, port: int, source: str | None) -> str:
    if firewall["name"] == "ufw":
        return f"sudo ufw allow proto tcp from {source or 'any'} to any port {port}"
    # Not with --reload, which drops the rules of containers.
    command = f"sudo firewall-cmd --zone={firewall['zone']} --add-port={port}/tcp"
    return f"{command} && {command} --permanent"
