"""The host's RAM, which the plan and the launchers count like a card."""

from __future__ import annotations

from pathlib import Path

from .._system.files import read_fields

CPU = "cpu"  # in place of a card's UUID
_SYSTEM_RAM = 2**30


def ram_for_models(total: int) -> int:
    return max(total - _SYSTEM_RAM, total // 2)


def total_ram() -> int:
    return int(read_fields(Path("/proc/meminfo"), ":").get("MemTotal", "0").split()[0]) * 1024
