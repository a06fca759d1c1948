"""What tells one machine from another, whatever the inventory calls them."""

from __future__ import annotations

from pathlib import Path

from .._system.files import read_text
from .digest import digest

# Clones share a machine id, and containers may share a boot id.
IDENTITY_FILES = ("/proc/sys/kernel/random/boot_id", "/etc/machine-id", "/proc/sys/kernel/hostname")


def identity_in(contents: str) -> str:
    return digest("".join(contents.split()))


def machine_identity() -> str:
    return identity_in("".join(read_text(Path(path)) for path in IDENTITY_FILES))
