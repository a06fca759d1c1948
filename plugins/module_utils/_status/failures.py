"""What a unit's journal says about its last failure."""

from __future__ import annotations

from .._system import systemd
from .causes import LAST_MOMENTS, cause_at, fix_for, is_explained_by_log
from .journal import LogLine, journal


def why_it_failed(unit: str, since: float = 0) -> str | None:
    """systemd is asked after the journal, as the next start may begin while that is read."""
    entries = journal(unit, since)
    shown = systemd.show([unit], "ActiveState", "SubState", "InvocationID").get(unit, {})
    return last_failure(entries, systemd.run_under_way(shown))


def last_failure(entries: list[LogLine], under_way: str = "") -> str | None:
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


def _explain(end: LogLine, lines: list[LogLine]) -> str:
    verdict = end.text
    start = max((number for number, entry in enumerate(lines) if entry.event == "loading"), default=-1)
    lines = lines[start + 1 :]
    if any(entry.event == "serving" for entry in lines):
        lines = [entry for entry in lines if entry.time > end.time - LAST_MOMENTS]
    return _quote(end, verdict, lines if is_explained_by_log(verdict) else [])


def _quote(end: LogLine, verdict: str, lines: list[LogLine]) -> str:
    lines = [entry for entry in lines if not entry.event]
    found = cause_at([entry.text for entry in lines])
    fix = fix_for(found[1] if found else "") or (fix_for(verdict) if verdict.startswith("The engine") else "")
    if not found:
        return f"{verdict} That was at {end.when}. {fix}".strip()
    return f"{verdict} Its log says, at {lines[found[0]].when}: {found[1].rstrip('.')}. {fix}".strip()
