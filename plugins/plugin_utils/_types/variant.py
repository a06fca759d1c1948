"""A variant is one release of an engine, built for certain cards. All that differs between releases is a field."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...module_utils._system.urls import file_name
from .downloads import Download
from .flags import TypedFlag

Capability = tuple[int, int]
Phrases = tuple[str, ...]

VOLTA, TURING, AMPERE, ADA, HOPPER = (7, 0), (7, 5), (8, 0), (8, 9), (9, 0)
FROM_TURING = ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0))


@dataclass(frozen=True)
class LockFile:
    """Exactly the packages of one of our lock files."""

    name: str


@dataclass(frozen=True)
class Pip:
    requirement: str


@dataclass(frozen=True)
class Url:
    url: str
    sha256: str

    @property
    def is_wheel(self) -> bool:
        return file_name(self.url).endswith(".whl")


@dataclass(frozen=True)
class Git:
    url: str
    ref: str


@dataclass(frozen=True)
class Vendored:
    """A source tree inside a Python source package."""

    name: str
    version: str
    sha256: str
    inside: str


@dataclass(frozen=True)
class OwnBinary:
    path: str


Source = LockFile | Pip | Url | Git | Vendored | OwnBinary


def source_key(source: Source) -> dict[str, str]:
    """A source as it enters an install's hash. A change here installs every user's engines anew."""
    match source:
        case LockFile():
            return {"name": source.name}
        case Pip():
            return {"requirement": source.requirement}
        case Url():
            return {"url": source.url, "sha256": source.sha256}
        case Git():
            return {"url": source.url, "ref": source.ref}
        case Vendored():
            return {"name": source.name, "version": source.version, "sha256": source.sha256, "inside": source.inside}
        case OwnBinary():
            return {"path": source.path}


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    engine: str
    version: str
    source: LockFile | Pip | Url | Git | OwnBinary
    cuda: str | None  # None on the CPU
    architectures: tuple[Capability, ...]
    tried: bool  # or only read about; docs/measurements.md says how far
    second_source: Vendored | Git | None = None  # the same commit, for hosts that cannot have the first
    least_glibc: tuple[int, int] = (2, 31)
    env: tuple[tuple[str, str], ...] = ()
    args: tuple[TypedFlag, ...] = ()
    respelled: Mapping[Phrases, Phrases] = field(default_factory=dict)  # flags of other releases, and this one's
    flags_recorded: bool = False  # whether its engine's flags.json is from this very release
    start_timeout: int = 300
    timeout_is_given: bool = False  # by the user, so that it is never raised
    build_args: tuple[str, ...] = ()  # further CMake options
    key_flag: str | None = None  # names a file with the API key, for an engine that does not read its variable
    lacks: tuple[Download, ...] = ()  # what it does without, since the bundle does not hold it

    @property
    def least_driver(self) -> int:
        return {"11": 450, "12": 525}.get((self.cuda or "").partition(".")[0], 580)

    @property
    def can_be_built(self) -> bool:
        source = self.second_source or self.source
        return isinstance(source, Git | Vendored) or (isinstance(source, Url) and not source.is_wheel)

    def runs_on(self, card: Capability) -> bool:
        if self.architectures == (VOLTA,):  # Turing would load the code, but no one tests such builds there
            return card == VOLTA
        return any(major == card[0] and minor <= card[1] for major, minor in self.architectures)


def version_numbers(version: str | None) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version or "")[:2])
