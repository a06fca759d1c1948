"""A unit's journal, with the launcher's events in it."""

from __future__ import annotations

import json
import subprocess
import time
from typing import NamedTuple

from .._contract.events import Event, read_event


class LogLine(NamedTuple):
    time: float
    run: str  # systemd's id of that start
    text: str
    event: Event | None  # for a line of the launcher
    from_systemd: bool

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))


def journal(unit: str, since: float = 0) -> list[LogLine]:
    subprocess.run(["journalctl", "--sync"], capture_output=True)
    fields = "--output-fields=MESSAGE,_SYSTEMD_INVOCATION_ID,INVOCATION_ID,_PID"
    argv = ["journalctl", f"--unit={unit}", "--boot", "--output=json", fields, "--all", "--lines=5000", "--quiet"]
    printed = subprocess.run(argv, capture_output=True, encoding="utf-8", errors="replace").stdout
    entries: list[LogLine] = []
    for found in map(json.loads, filter(None, printed.split("\n"))):
        text = found.get("MESSAGE") or ""
        text = text if isinstance(text, str) else bytes(text).decode(errors="replace")  # a list, where it has colours
        run = found.get("INVOCATION_ID") or found.get("_SYSTEMD_INVOCATION_ID") or (entries[-1].run if entries else "")
        event, text = read_event(text)
        entries.append(LogLine(int(found["__REALTIME_TIMESTAMP"]) / 1e6, run, text, event, found.get("_PID") == "1"))
    return [entry for entry in entries if entry.time >= since]
