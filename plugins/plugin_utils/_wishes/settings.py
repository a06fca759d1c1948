"""The `llm_` variables of one host."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .._engines.custom import parse_rows
from .._engines.table import BUILT_IN, Row
from .._problems import BadInput, Problem, did_you_mean, error, warning
from . import forms
from .gpus import CARD_LIMIT, Selector, parse_selectors
from .wish import Wish, parse_wishes


@dataclass(frozen=True)
class PowerLimit:
    gpus: tuple[Selector, ...]
    watts: int


@dataclass(frozen=True)
class Settings:
    """Each field is the variable of that name with `llm_` in front."""

    models: tuple[Wish, ...] = ()
    api_key: str | None = field(default=None, repr=False)
    api_keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    hf_token: str | None = field(default=None, repr=False)
    reserved_gpus: tuple[Selector, ...] = ()
    power_limits: tuple[PowerLimit, ...] = ()
    allow_from: tuple[str, ...] | None = None
    device_filter: bool = True
    prefix: str = "/opt/gpulab"
    weights_dir: str = "/var/lib/gpulab/weights"
    user: str = "gpulab"
    mirrors: Mapping[str, str] = field(default_factory=dict, repr=False)  # an address may hold a password
    engines: tuple[Row, ...] = BUILT_IN
    assume_gpus: tuple[str, ...] | None = None
    plan_dir: str | None = None
    refresh: tuple[str, ...] = ()
    build_cache: str | bool = True
    bundle: str | None = None
    bundle_weights: bool = False
    bundle_plans: tuple[str, ...] = ()
    remove_weights: bool = False
    strict: bool = False
    adopt_from: str | None = None
    adopt_to: str | None = None
    adopt_overwrite: bool = False
    metrics_dir: str | None = None
    file_sd: str | None = None
    address: str | None = None
    gateway_listen: str = "0.0.0.0"
    gateway_port: int = 4000
    gateway_api_key: str | None = field(default=None, repr=False)
    gateway_tls_certificate: str | None = None
    gateway_tls_key: str | None = None

    @property
    def present_models(self) -> list[Wish]:
        return [wish for wish in self.models if wish.state != "absent"]

    def key_of(self, model: str) -> str | None:
        return self.api_keys.get(model, self.api_key)


def _secret(key: str, value: object) -> str:
    # Commas part llama.cpp's keys, and the rest would need quoting in an environment file.
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]+", value.strip()) or re.search(r"""["',\\]""", value):
        raise BadInput(f"`{key}` must be text in ASCII, without spaces, quotes, commas or backslashes, and not empty.")
    return value.strip()


def _folder(key: str, value: object) -> str:
    folder = forms.path(key, value)
    if folder == "/":
        raise BadInput(f"`{key}` cannot be /. Name a folder of its own.")
    return folder


def _prefix(key: str, value: object) -> str:
    if not re.fullmatch(r"[\w./+-]{2,100}", folder := _folder(key, value), re.ASCII):
        raise BadInput(f"`{key}` takes up to 100 letters, digits and `._+-/`: compilers and scripts live under it.")
    return folder


def _user(key: str, value: object) -> str:
    name = forms.text(key, value)
    if name == "root" or not re.fullmatch(r"[a-zA-Z_][\w.-]{0,30}", name, re.ASCII):
        raise BadInput(f"`{key}` cannot be `{name}`. Name an unprivileged account; it is made if it is missing.")
    return name


def _mirrors(key: str, value: object) -> dict[str, str]:
    entries = forms.mapping(key, value, ("python", "conda", "hub", "github"))
    for name, url in entries.items():
        if not re.fullmatch(r"(https?|file)://[!-~]+", str(url).strip()):
            raise BadInput(f"`{name}` in `{key}` must be an address that starts with https://, http:// or file://.")
    return {name: url.strip().rstrip("/") for name, url in entries.items()}


def _words(key: str, value: object) -> tuple[str, ...]:
    """A list, or what `-e` makes of one."""
    items = value if isinstance(value, list) else str(value).strip("[]").split(",")
    return tuple(forms.text(key, str(item).strip(" '\"")) for item in items if str(item).strip())


def _assumed(key: str, value: object) -> tuple[str, ...]:
    if len(names := _words(key, value)) > CARD_LIMIT:
        raise BadInput(f"`{key}` has {len(names)} cards. The limit is {CARD_LIMIT} a host.")
    return names


def _networks(key: str, value: object) -> tuple[str, ...]:
    words = [word for item in _words(key, value) for word in item.split() if word.lower() != "localhost"]
    try:
        return tuple(sorted({str(ipaddress.ip_network(word.strip("[]"), strict=False)) for word in words}))
    except ValueError as mistake:
        raise BadInput(f"In `{key}`, {mistake}. Use addresses or networks, as in 10.0.0.0/24, and no names.") from None


def _power_limits(key: str, value: object) -> tuple[PowerLimit, ...]:
    limits = []
    for item in value if isinstance(value, list) else [value]:
        entry = forms.mapping(key, item, ("gpus", "watts"))
        if entry.get("gpus") in (None, []) or "watts" not in entry:
            raise BadInput(f"Each entry of `{key}` needs both its keys, as in {{gpus: RTX 3090, watts: 280}}.")
        watts = forms.whole_number(f"{key}.watts", re.sub(r"\s*[Ww]$", "", str(entry["watts"])), most=5000)
        limits.append(PowerLimit(parse_selectors(f"{key}.gpus", entry["gpus"]), watts))
    return tuple(limits)


FORMS: dict[str, Callable[[str, Any], Any]] = {
    "llm_api_key": _secret,
    "llm_api_keys": lambda key, value: {n: _secret(f"{key}.{n}", v) for n, v in forms.mapping(key, value).items()},
    "llm_hf_token": _secret,
    "llm_reserved_gpus": parse_selectors,
    "llm_device_filter": forms.boolean,
    "llm_prefix": _prefix,
    "llm_weights_dir": _folder,
    "llm_user": _user,
    "llm_mirrors": _mirrors,
    "llm_engines": parse_rows,
    "llm_assume_gpus": _assumed,
    "llm_plan_dir": forms.text,
    "llm_refresh": _words,
    "llm_build_cache": lambda key, value: forms.text(key, value) if forms.truth(value) is None else forms.truth(value),
    "llm_bundle": lambda key, value: forms.text(key, value) if value else None,
    "llm_bundle_weights": forms.boolean,
    "llm_bundle_plans": _words,
    "llm_allow_from": _networks,
    "llm_power_limits": _power_limits,
    "llm_remove_weights": forms.boolean,
    "llm_strict": forms.boolean,
    "llm_adopt_from": forms.text,
    "llm_adopt_to": forms.text,
    "llm_adopt_overwrite": forms.boolean,
    "llm_metrics_dir": _folder,
    "llm_file_sd": forms.text,
    "llm_address": forms.address,
    "llm_gateway_listen": forms.address,
    "llm_gateway_port": lambda key, value: forms.whole_number(key, value, most=65535),
    "llm_gateway_api_key": _secret,
    "llm_gateway_tls_certificate": forms.path,
    "llm_gateway_tls_key": forms.path,
}
VARIABLES = ("llm_models", *FORMS)
_READ_BY_PLAYBOOKS = ("llm_hosts", "llm_serial")


def parse_settings(variables: Mapping[str, Any]) -> tuple[Settings, list[Problem]]:
    wishes, problems = parse_wishes(variables["llm_models"])
    fields: dict[str, Any] = {"models": tuple(wishes)}
    for name, form in FORMS.items():
        try:
            if variables.get(name) is not None and (value := form(name, variables[name])) is not None:
                fields[name.removeprefix("llm_")] = value
        except BadInput as mistake:
            problems.append(error(None, "input", mistake.message))
    settings = Settings(**fields)
    if not problems:
        names = [wish.name for wish in wishes]
        for variable, used in (("llm_api_keys", settings.api_keys), ("llm_refresh", settings.refresh)):
            problems += [
                warning(
                    None, "input", f"`{variable}` names `{name}`, no model of this host.{did_you_mean(name, names)}"
                )
                for name in used
                if name not in (*names, "llm_reserved_gpus", "llm_power_limits")
            ]
    return settings, problems


def misspelt_variables(names: list[str]) -> list[Problem]:
    """Ansible accepts any variable, so a typo in ours would otherwise do nothing, silently."""
    known = (*VARIABLES, *_READ_BY_PLAYBOOKS)
    hints = {name: did_you_mean(name, known, 0.85) for name in names if name.startswith("llm") and name not in known}
    return [
        warning(None, "input", f"Nothing reads the variable `{name}`.{hint}") for name, hint in hints.items() if hint
    ]
