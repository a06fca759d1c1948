"""Asking systemd about units."""

from __future__ import annotations

import os
import subprocess
from typing import Mapping, Sequence


def is_init() -> bool:
    return os.path.isdir("/run/systemd/system")


def run_under_way(unit: Mapping[str, str]) -> str:
    """The id of the start that has not ended yet, if there is one."""
    waits = unit.get("SubState", "").startswith("auto-restart")
    return unit.get("InvocationID", "") if unit.get("ActiveState") in ("active", "activating") and not waits else ""


def show(units: Sequence[str], *properties: str) -> dict[str, dict[str, str]]:
    """The named properties of each unit, in one call."""
    if not units:
        return {}
    argv = ["systemctl", "show", f"--property={','.join(('Id', *properties))}", "--", *units]
    output = subprocess.run(argv, capture_output=True, check=True, encoding="utf-8", errors="replace").stdout
    blocks = output.strip("\n").split("\n\n")
    return {unit: dict(line.partition("=")[::2] for line in block.split("\n")) for unit, block in zip(units, blocks)}
