"""`llm_allow_from`."""

from __future__ import annotations

from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network


@lru_cache(maxsize=4096)
def is_among(client: str, networks: tuple[str, ...] | None) -> bool:
    """None stands for all, and the host itself always counts."""
    if networks is None:
        return True
    address = ip_address(client)
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return address.is_loopback or any(address in ip_network(network, strict=False) for network in networks)
