"""The gateway's files: nginx, with scripts that know its users and route by the model that a request names."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from ...module_utils._contract.backends import (
    BACKENDS_FILE,
    REPORT_FILE,
    Backend,
    StatusPort,
    backend_label,
    common_features,
    name_digest,
    write_backends,
)
from ...module_utils._contract.distributions import Distribution
from ...module_utils._contract.paths import GATEWAY_UNIT, PRUNE_UNIT, REPORT_UNIT, with_port
from ...module_utils._contract.unit_files import with_note
from ...module_utils._contract.users import DEFAULT_USER, TABLE_FILE
from .._config.settings import Settings
from .._config.users import User, hash_of
from .._core.layout import ceil_div
from .._core.problems import BadInput
from .templates import render_template, role_files


@dataclass(frozen=True)
class _Server:
    """Each backend is a server of our own on a socket, since an upstream cannot give its members different keys."""

    label: str
    title: str
    forward_to: str
    listing: str
    may_be_passed_over: bool  # it is on demand, and has replicas


@dataclass(frozen=True)
class _Upstream:
    name: str  # by a digest of the model's, since a reload may change the models while a request is under way
    labels: list[str]
    backups: list[str]


@dataclass(frozen=True)
class _Rate:
    number: int  # of requests a minute
    burst: int
    pause: int  # seconds until the next is let in


def _label(backend: Backend) -> str:
    return backend_label(backend.host, backend.model)


def _by_name(backends: Sequence[Backend]) -> dict[str, list[Backend]]:
    found = defaultdict(list)
    for backend in backends:
        for name in backend.names:
            found[name].append(backend)
    return dict(sorted(found.items()))


def _may_sleep(replicas: Sequence[Backend]) -> bool:
    """Whether one of them may be loaded while another is not."""
    return len(replicas) > 1 and any(one.on_demand for one in replicas)


def _upstreams(name: str, replicas: Sequence[Backend]) -> Iterator[_Upstream]:
    labels = list(map(_label, replicas))
    yield _Upstream(name_digest(name), labels, [])
    for first in labels if _may_sleep(replicas) else ():
        yield _Upstream(f"{name_digest(name)}-{first}", [first], [label for label in labels if label != first])


def _server(backend: Backend, replicas: Counter[str]) -> _Server:
    passed_over = backend.on_demand and any(replicas[name] > 1 for name in backend.names)
    title = f"{backend.model} on {backend.host}"
    return _Server(_label(backend), title, f"{backend.url}/", f"{backend.url}/v1/models", passed_over)


def users_of(settings: Settings, gateway: str) -> list[User]:
    users, key = list(settings.gateway_users), settings.gateway_api_key or settings.api_key
    if not (key or users):
        raise BadInput(f"The gateway on {gateway} has no key for its clients. Set `llm_gateway_api_key`.")
    for user in users:
        if key and user.key_sha256 == hash_of(key):
            raise BadInput(f"The user {user.name} has the gateway's own key, which is an admin's. Give them another.")
    return with_default_user(settings)


def with_default_user(settings: Settings) -> list[User]:
    key = settings.gateway_api_key or settings.api_key
    return [*([User(DEFAULT_USER, hash_of(key), admin=True)] if key else []), *settings.gateway_users]


def gateway_url(gateway: str, settings: Settings) -> str:
    address = gateway if settings.gateway_listen in ("0.0.0.0", "::") else settings.gateway_listen
    return f"{'https' if settings.gateway_tls_key else 'http'}://{with_port(address, settings.gateway_port)}/v1"


def nginx_conf(backends: Sequence[Backend], settings: Settings, js_module: str = Distribution.js_module) -> str:
    if bool(settings.gateway_tls_certificate) != bool(settings.gateway_tls_key):
        raise BadInput("TLS needs both `llm_gateway_tls_certificate` and `llm_gateway_tls_key`. Set the other.")
    replicas, users = Counter(name for backend in backends for name in backend.names), settings.gateway_users
    rates = sorted({user.requests_per_minute for user in users if user.requests_per_minute})
    return render_template(
        "nginx.conf.j2",
        js_module=js_module,
        account=settings.places.gateway_account,
        upstreams=[one for name, found in _by_name(backends).items() for one in _upstreams(name, found)],
        servers=[_server(backend, replicas) for backend in backends],
        open_limits=sorted({user.max_requests for user in users if user.max_requests}),
        rates=[_Rate(rate, rate - 1, ceil_div(60, rate)) for rate in rates],
        listen=with_port(settings.gateway_listen, settings.gateway_port),
        on_both_families=settings.gateway_listen == "::",
        certificate=settings.gateway_tls_certificate,
        certificate_key=settings.gateway_tls_key,
        allowed=settings.allow_from,
    )


def public_files(backends: Sequence[Backend], settings: Settings, js_module: str) -> dict[str, str]:
    return {"nginx.conf": nginx_conf(backends, settings, js_module), **role_files("gateway/files")}


def _model_entry(name: str, replicas: Sequence[Backend]) -> dict[str, object]:
    return {
        "name": name,
        "digest": name_digest(name),
        "labels": list(map(_label, replicas)),
        "context": min((one.context for one in replicas if one.context), default=None),
        "features": common_features(replicas),
        "streams_counts": all(one.streams_counts for one in replicas),
        "may_sleep": _may_sleep(replicas),
    }


def _lines(entries: Mapping[str, object]) -> str:
    """As lookup.js reads them."""
    return "".join(f"\n{key}\t{json.dumps(entry)}" for key, entry in entries.items()) + "\n"


def table_js(backends: Sequence[Backend], users: Sequence[User]) -> str:
    table: dict[str, Mapping[str, object]] = {
        "users": {user.key_sha256: {k: v for k, v in asdict(user).items() if k != "key_sha256"} for user in users},
        "models": {name_digest(name): _model_entry(name, found) for name, found in _by_name(backends).items()},
        "backend_keys": {_label(backend): f"Bearer {backend.key}" for backend in backends if backend.key},
    }
    return f"export default {json.dumps({name: _lines(entries) for name, entries in table.items()})};\n"


def secret_files(backends: Sequence[Backend], hosts: Sequence[StatusPort], users: Sequence[User]) -> dict[str, str]:
    return {
        TABLE_FILE: table_js(backends, users),
        BACKENDS_FILE: write_backends(backends, hosts),
        REPORT_FILE: write_backends([replace(backend, key=None) for backend in backends], hosts),
    }


def gateway_units(url: str, settings: Settings) -> dict[str, str]:
    places = settings.places
    values = {"account": places.gateway_account, "runtime": places.runtime, "days": settings.gateway_usage_days}
    names = [
        GATEWAY_UNIT,
        f"{REPORT_UNIT}.socket",
        f"{REPORT_UNIT}.service",
        f"{PRUNE_UNIT}.timer",
        f"{PRUNE_UNIT}.service",
    ]
    units = {name: render_template(f"{name}.j2", **values) for name in names}
    return units | {GATEWAY_UNIT: with_note(units[GATEWAY_UNIT], {"url": url, "listen": settings.gateway_listen})}
