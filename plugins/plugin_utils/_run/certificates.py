"""Which hosts have a gateway's certificate, and which have to be given it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from ...module_utils._contract.services import AgentFacts, StoredHost, trusted_file
from .hosts import HostAction


class Certificates(TypedDict):
    """The result of `_gateway_key`."""

    certificate: str
    known: list[StoredHost]  # the hosts that the gateway has
    is_nginx: bool
    trusting: dict[str, AgentFacts]  # the hosts that have the certificate, as their surveys show
    ask: list[str]  # and the others


def certificates(action: HostAction, gateway: str, found: Mapping[str, Any]) -> Certificates:
    """By the gateway's facts and the hosts' surveys."""
    hosts = [name for name in sorted(action.all_hosts) if name == gateway or action.has_list(name)]
    certificate, file = found["certificate"], trusted_file(gateway)
    agents = {name: agent for name in hosts if certificate and (agent := action.record_of(name)["agent"])}
    trusting = {name: one for name, one in agents.items() if not one["port"] or one["trusted"].get(file) == certificate}
    return {
        "certificate": certificate,
        "known": found["hosts"],
        "is_nginx": found["is_nginx"],
        "trusting": trusting,
        "ask": [name for name in hosts if name not in trusting],
    }
