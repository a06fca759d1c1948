"""A unit's journal, and what it says about the unit's last failure."""

from __future__ import annotations

import json
import subprocess
import time
from typing import NamedTuple

from . import _systemd
from ._causes import cause_at, fix_for, is_explained_by_log
from ._contract.events import Event, read_event

_LAST_MOMENTS = 20  # seconds; in a serving engine's log, an error before them is some client's


class Entry(NamedTuple):
    time: float
    run: str  # systemd's id of that start
    text: str
    event: Event | None  # for a line of the launcher
    from_systemd: bool

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.time))


def journal(unit: str, since: float = 0) -> list[Entry]:
    subprocess.run(["journalctl", "--sync"], capture_output=True)
    fields = "--output-fields=MESSAGE,_SYSTEMD_INVOCATION_ID,INVOCATION_ID,_PID"
    argv = ["journalctl", f"--unit={unit}", "--boot", "--output=json", fields, "--all", "--lines=5000", "--quiet"]
    printed = subprocess.run(argv, capture_output=True, encoding="utf-8", errors="replace").stdout
    entries: list[Entry] = []
    for found in map(json.loads, filter(None, printed.split("\n"))):
        text = found.get("MESSAGE") or ""
        text = text if isinstance(text, str) else bytes(text).decode(errors="replace")  # a list, where it has colours
        run = found.get("INVOCATION_ID") or found.get("_SYSTEMD_INVOCATION_ID") or (entries[-1].run if entries else "")
        event, text = read_event(text)
        entries.append(Entry(int(found["__REALTIME_TIMESTAMP"]) / 1e6, run, text, event, found.get("_PID") == "1"))
    return [entry for entry in entries if entry.time >= since]


def why_it_failed(unit: str, since: float = 0) -> str | None:
    """systemd is asked after the journal, as the next start may begin while that is read."""
    entries = journal(unit, since)
    shown = _systemd.show([unit], "ActiveState", "SubState", "InvocationID").get(unit, {})
    return last_failure(entries, _systemd.run_under_way(shown))


def last_failure(entries: list[Entry], under_way: str = "") -> str | None:
    """Why the last start that has ended did so. `under_way` is the id of one that has not."""
    own = [entry for entry in entries if not entry.from_systemd]
    ended = [entry for entry in own if entry.run != under_way or entry.event == "failed"]
    if not ended:
        return None
    lines = [entry for entry in own if entry.run == ended[-1].run]
    if verdicts := [number for number, entry in enumerate(lines) if entry.event == "failed"]:
        return _explain(lines[verdicts[-1]], lines[: verdicts[-1]])
    if not any(entry.event for entry in lines):  # it never came to the launcher
        return _quote(lines[-1], "It could not be run.", lines)
    told = [entry for entry in entries if entry.run == ended[-1].run and entry.from_systemd]
    end = next((entry for entry in told if "OOM" in entry.text or "process exited" in entry.text), None)
    how = f" systemd says: {end.text.partition(': ')[2] or end.text}" if end else ""
    return f"It was ended from outside, at {(end or lines[-1]).when}.{how}"


def _explain(end: Entry, lines: list[Entry]) -> str:
    verdict = end.text
    start = max((number for number, entry in enumerate(lines) if entry.event == "loading"), default=-1)
    lines = lines[start + 1 :]
    if any(entry.event == "serving" for entry in lines):
        lines = [entry for entry in lines if entry.time > end.time - _LAST_MOMENTS]
    return _quote(end, verdict, lines if is_explained_by_log(verdict) else [])


def _quote(end: Entry, verdict: str, lines: list[Entry]) -> str:
    lines = [entry for entry in lines if not entry.event]
    found = cause_at([entry.text for entry in lines])
    fix = fix_for(found[1] if found else "") or fix_for(verdict) * verdict.startswith("The engine")
    if not found:
        return f"{verdict} That was at {end.when}. {fix}".strip()
    return f"{verdict} Its log says, at {lines[found[0]].when}: {found[1].rstrip('.')}. {fix}".strip()
