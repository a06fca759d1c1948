"""Asking systemd about units, and telling it of our own."""

from __future__ import annotations

import os
import socket
import subprocess
from typing import Mapping, Sequence

from .escaping import printable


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


def show_lists(pattern: str, *properties: str) -> dict[str, dict[str, list[str]]]:
    """For the units that match, all values of each property. One that this systemd does not know has none."""
    argv = ["systemctl", "show", f"--property={','.join(('Id', *properties))}", "--", pattern]
    output = subprocess.run(argv, capture_output=True, check=True, encoding="utf-8", errors="replace").stdout
    found = {}
    for block in filter(None, output.strip("\n").split("\n\n")):
        pairs = [line.partition("=")[::2] for line in block.split("\n")]
        found[dict(pairs)["Id"]] = {
            name: [value for key, value in pairs if key == name and value] for name in properties
        }
    return found


def notify(name: str, value: object) -> None:
    message = f"{name}={printable(str(value))}"  # after a line break, a process's name could say READY=1
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
