"""The models that the gateway can reach, from what each host has deployed."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from ...module_utils._contract.backends import Backend, StatusPort
from ...module_utils._contract.paths import with_port
from ...module_utils._contract.survey import Endpoint
from ...module_utils._escaping import nginx_word
from .._config.settings import Settings


def backends_of(
    host: str,
    models: Mapping[str, Endpoint],
    addresses: Sequence[str],
    settings: Settings,
    *,
    is_gateway: bool,
    is_planned: bool,
) -> Iterator[Backend | str]:
    """Or why a model is left out, unless the host's plan in this run has said that."""
    for model, info in models.items():
        try:
            listen, parts = ipaddress.ip_address(info["listen"]), urlsplit(info["url"])
            address: str | None = str(listen)
            if listen.is_unspecified:
                address = "127.0.0.1" if is_gateway else settings.address or next(iter(addresses), None)
            url = f"{parts.scheme}://{with_port(address or '', parts.port)}{parts.path.removesuffix('/v1')}"
            nginx_word(url)
        except ValueError as mistake:  # one host's fault must not cost the lab its gateway
            yield f"The gateway leaves out {model} on {host}: {mistake}"
            continue
        if listen.is_loopback and not is_gateway:
            if not is_planned:
                yield f"{model} on {host} listens on loopback, so the gateway leaves it out. Set `listen: 0.0.0.0`."
        elif not address:
            yield f"{host} has no IPv4 address, so the gateway leaves {model} out. Set `llm_address` there."
        else:
            about = info["on_demand"], info["task"], info["context"], info["streams_counts"], info["features"]
            yield Backend(host, model, info["names"], url, info["key"], *about)


def status_port_of(
    host: str, status: Mapping[str, str] | None, addresses: Sequence[str], settings: Settings, *, is_gateway: bool
) -> StatusPort:
    address = "127.0.0.1" if is_gateway else settings.address or next(iter(addresses), None)
    if not (status and address):
        return StatusPort(host, None, None)
    return StatusPort(host, f"{address}:{status['listen'].rpartition(':')[2]}", status["key"])
