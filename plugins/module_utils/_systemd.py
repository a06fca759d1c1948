"""Asking systemd about units."""

from __future__ import annotations

import subprocess
from typing import Sequence


def show(units: Sequence[str], *properties: str) -> dict[str, dict[str, str]]:
    """The named properties of each unit, in one call."""
    if not units:
        return {}
    argv = ["systemctl", "show", f"--property={','.join(('Id', *properties))}", "--", *units]
    output = subprocess.run(argv, capture_output=True, check=True, encoding="utf-8", errors="replace").stdout
    blocks = output.strip("\n").split("\n\n")
    return {unit: dict(line.partition("=")[::2] for line in block.split("\n")) for unit, block in zip(units, blocks)}
