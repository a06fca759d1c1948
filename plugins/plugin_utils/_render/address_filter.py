"""The addresses that a model's units admit besides localhost. None stands for all.

systemd's filter covers every socket that a unit opens, and both directions.
"""

from __future__ import annotations

from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from .._config.settings import Settings
from .._engines import ENGINES
from .._engines.base.launch import Launch
from .._engines.base.options import EngineOptions
from .._types.spec import ModelSpec


def allowed_clients(launch: Launch, settings: Settings) -> list[str] | None:
    """The probe's own address first."""
    return None if settings.allow_from is None else _beyond_localhost([launch.loopback, *settings.allow_from])


def allowed_for_engine(spec: ModelSpec, launch: Launch, settings: Settings) -> list[str] | None:
    """PyTorch's store listens on every interface, so an engine on loopback gets only the hosts that it fetches from.

    An on-demand model's clients are not affected: their port belongs to its socket unit.
    """
    if launch.node:
        return _beyond_localhost(launch.node.addresses)
    hosts = _beyond_localhost(spec.media_domains)
    if ip_address(launch.of_the_engine().address).is_loopback and all(map(_is_address, hosts)):
        return hosts
    return allowed_clients(launch, settings)


def has_open_side_ports(options: EngineOptions, allowed: Sequence[str] | None) -> bool:
    """Whether the filter lets other hosts reach the ports of its workers, which have no need of them."""
    return ENGINES[options.variant.engine].opens_side_ports and allowed != [] and not options.spec.has_peers


def shut_out(hosts: Sequence[str], allowed: Sequence[str] | None) -> list[str]:
    """Those that the filter stops, or may stop, as it knows no names."""
    if allowed is None:
        return []
    networks = [ip_network(address, strict=False) for address in allowed]
    return [
        host
        for host in _beyond_localhost(hosts)
        if not (_is_address(host) and any(ip_address(host) in network for network in networks))
    ]


def _beyond_localhost(addresses: Sequence[str]) -> list[str]:
    return [address for address in addresses if address not in ("127.0.0.1", "::1", "localhost")]


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
