"""The models that the gateway can reach, from what each host has deployed."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from .._addresses import with_port
from .._wishes.settings import Settings


@dataclass(frozen=True)
class Backend:
    """The gateway stores these, for a host that does not answer at a later run."""

    host: str
    model: str
    names: Sequence[str]
    url: str  # without /v1
    key: str | None = field(repr=False)


def backends_of(
    host: str, found: Mapping[str, Any], settings: Settings, *, is_gateway: bool
) -> Iterator[Backend | str]:
    """Or why a model is left out."""
    for model, about in found["models"].items():
        if not about["started"] or not about["url"]:
            continue
        listen, parts = ipaddress.ip_address(about["listen"]), urlsplit(about["url"])
        address: str | None = str(listen)
        if listen.is_unspecified:
            address = "127.0.0.1" if is_gateway else settings.address or next(iter(found["addresses"]), None)
        if listen.is_loopback and not is_gateway:
            yield f"{model} on {host} listens on loopback, so the gateway leaves it out. Set its `listen` to 0.0.0.0."
        elif not address:
            yield f"{host} has no IPv4 address, so the gateway leaves {model} out. Set `llm_address` there."
        else:
            url = f"{parts.scheme}://{with_port(address, parts.port)}{parts.path.removesuffix('/v1')}"
            yield Backend(host, model, about["names"], url, about["key"])
