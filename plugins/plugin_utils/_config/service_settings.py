"""`systemd`: the user's own settings in a model's unit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from .._types import parsers
from .._types.problems import BadInput, Problem, did_you_mean, warning
from .._types.secrecy import shown
from .._types.spec import ModelSpec
from .environment import refuse_secret

_OURS_ALONE = {"ExecStart": "Use `args`, or a variant of your own", "Type": "The launcher tells when it is ready"}
_YES = ("yes", "true", "on", "1")
# By a setting of the sandbox, the values that leave it at least as tight.
_SANDBOX: dict[str, Sequence[str]] = {
    **dict.fromkeys(
        [
            "NoNewPrivileges",
            "PrivateTmp",
            "PrivateUsers",
            "ProtectClock",
            "ProtectControlGroups",
            "ProtectHostname",
            "ProtectKernelLogs",
            "ProtectKernelModules",
            "ProtectKernelTunables",
            "RemoveIPC",
            "RestrictNamespaces",
            "RestrictRealtime",
            "RestrictSUIDSGID",
            "LockPersonality",
        ],
        _YES,
    ),
    **dict.fromkeys(
        [
            "User",
            "Group",
            "SupplementaryGroups",
            "DynamicUser",
            "PermissionsStartOnly",
            "ReadWritePaths",
            "ReadWriteDirectories",
            "BindPaths",
            "BindReadOnlyPaths",
            "TemporaryFileSystem",
        ],
        (),
    ),
    **dict.fromkeys(("AmbientCapabilities", "CapabilityBoundingSet", "DeviceAllow", "IPAddressAllow"), ("",)),
    "ProtectSystem": ["strict"],
    "ProtectHome": ["tmpfs", *_YES],
    "ProtectProc": ["invisible"],
    "DevicePolicy": ["closed", "strict"],
    "IPAddressDeny": ["any"],
    "SystemCallArchitectures": ["native"],
    "UMask": ["0077", "077"],
    "CacheDirectoryMode": ["0700", "700"],
}
_NARROWED_BY_TILDE = ("SystemCallFilter", "RestrictAddressFamilies")

_CONFINING = re.compile(
    r"Protect|Private|Restrict[AFNS]|SystemCall|MemoryDeny|Environment$|User$|Group$|SupplementaryGroups"
    r"|TemporaryFileSystem|(?:Bind|BindReadOnly|ReadOnly|ReadWrite|Inaccessible|Exec|NoExec)Paths"
    r"|(?:State|Cache|Logs)Directory"
)


@cache
def _known() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return {name.lower(): name for line in lines[1:] for name in line.split()}


def parse_service_settings(key: str, value: object) -> tuple[tuple[str, str], ...]:
    entries = {} if value is None else parsers.mapping(key, value)
    named = [(_name(key, typed), items) for typed, items in entries.items()]
    return tuple(
        (name, _value(key, name, item))
        for name, items in named
        for item in (items if isinstance(items, list) else [items])
    )


def _name(key: str, typed: str) -> str:
    name = _known().get(re.sub(r"[-_ =]", "", typed).lower(), typed)
    if name in _OURS_ALONE:
        raise BadInput(f"`{key}` cannot set {name}. {_OURS_ALONE[name]}.")
    hint = "" if name.lower() in _known() else did_you_mean(name, _known().values(), 0.8)
    if hint or not re.fullmatch(r"[A-Z][A-Za-z0-9]*", name):
        raise BadInput(
            f"`{shown(typed)}` in `{key}` is no setting of a service.{hint or ' Write it as in MemoryMax: 64G.'}"
        )
    return name


def _value(key: str, name: str, value: object) -> str:
    if isinstance(value, Mapping | list) or value is None:
        raise BadInput(
            f'`{shown(name)}` in `{key}` is {parsers.kind_of(value)}. Give it a value, a list of values, or "".'
        )
    if name.endswith(("UMask", "Mode")) and type(value) is int:  # YAML reads 0027 as 23
        raise BadInput(f'`{shown(name)}` in `{key}` needs quotes, as in "0027", or YAML changes the number.')
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()
    for variable in re.findall(r"(\w+)=", text) if name == "Environment" else ():
        refuse_secret(key, variable)
    if not text.isprintable() or text.endswith("\\"):
        raise BadInput(f"`{shown(name)}` in `{key}` has a line break or ends in a backslash. Write it on one line.")
    return text


def check_service_settings(spec: ModelSpec) -> Iterator[Problem]:
    for name, value in spec.systemd:
        if name.lower() not in _known():
            yield warning(
                spec.name, "input", f"`{shown(name)}` in `systemd` is not known here, and systemd may ignore it."
            )
        elif _loosens(name, value):
            yield warning(spec.name, "exposure", f"`{shown(name)}` in `systemd` loosens the model's sandbox.")


def confining_settings(settings: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Those that decide what a process finds and may do, rather than when it runs and with how much."""
    return [(name, value) for name, value in settings if _CONFINING.match(name)]


def _loosens(name: str, value: str) -> bool:
    if name.startswith("Exec"):
        return bool(re.match(r"[-@:]*[+!]", value))  # with these, it runs as root
    if name in _NARROWED_BY_TILDE:
        return not value.startswith("~")
    return name in _SANDBOX and value.lower() not in _SANDBOX[name]
