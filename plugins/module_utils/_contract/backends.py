"""backends.json: the models that a gateway forwards to, which it keeps for a host that does not answer later."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from .digest import digest
from .shapes import fits

BACKENDS_FILE = "backends.json"
REPORT_FILE = "report.json"  # the same, without the models' keys
_STORED = {"backends": [{"host": str, "model": str, "names": [str], "url": str, "key": (str, None)}]}
_HOSTS = {"hosts": [{"name": str, "address": (str, None), "key": (str, None)}]}


@dataclass(frozen=True)
class Backend:
    host: str
    model: str
    names: list[str]
    url: str  # without /v1
    key: str | None = field(repr=False)
    on_demand: bool = False
    task: str | None = None
    context: int | None = None
    streams_counts: bool = False
    features: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class StatusPort:
    """Where a host tells its state. One that does not has no address."""

    name: str
    address: str | None
    key: str | None = field(repr=False)


def common_features(replicas: Sequence[Backend]) -> list[str]:
    """A client cannot choose its replica."""
    return [feature for feature in replicas[0].features if all(feature in one.features for one in replicas)]


def backend_label(host: str, model: str) -> str:
    return f"b{digest(host, model)}"


def name_digest(name: str) -> str:
    """As lookup.js makes it."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _backend_json(one: Backend) -> dict[str, object]:
    later = {"on_demand": one.on_demand, "task": one.task, "context": one.context, "streams_counts": one.streams_counts}
    first = {"host": one.host, "model": one.model, "names": one.names, "url": one.url, "key": one.key}
    return {**first, **{key: value for key, value in {**later, "features": one.features}.items() if value}}


def write_backends(backends: Sequence[Backend], hosts: Sequence[StatusPort] = ()) -> str:
    ports = [{"name": host.name, "address": host.address, "key": host.key} for host in hosts]
    stored = {"format": 1, "backends": list(map(_backend_json, backends)), **({"hosts": ports} if ports else {})}
    return json.dumps(stored, indent=1) + "\n"


def _stored(text: str, shape: Mapping[str, object]) -> list[dict[str, Any]]:
    try:
        stored = json.loads(text)
    except ValueError:
        return []
    return list(stored[next(iter(shape))]) if fits(stored, shape) else []


def read_backends(text: str) -> list[Backend]:
    return [
        Backend(
            one["host"],
            one["model"],
            one["names"],
            one["url"],
            one["key"],
            on_demand="on_demand" in one,
            task=one.get("task"),
            context=one.get("context"),
            streams_counts="streams_counts" in one,
            features=one.get("features", []),
        )
        for one in _stored(text, _STORED)
    ]


def read_status_ports(text: str) -> list[StatusPort]:
    return [StatusPort(one["name"], one["address"], one["key"]) for one in _stored(text, _HOSTS)]
