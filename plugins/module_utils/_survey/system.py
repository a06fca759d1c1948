"""Which distribution this is, and what follows from that."""

from __future__ import annotations

import platform
from pathlib import Path

from .._contract.distributions import DISTRIBUTIONS, Distribution, identify
from .._system.files import read_fields


def _release() -> dict[str, str]:
    return read_fields(Path("/etc/os-release"), "=")


def name() -> str:
    return _release().get("PRETTY_NAME", platform.system()).strip('"')


def key() -> str:
    return identify(_release())


def distribution() -> Distribution:
    return DISTRIBUTIONS[key()]
