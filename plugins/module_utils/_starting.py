"""Watching model units until each is ready or has failed."""

from __future__ import annotations

import time
from typing import Any

from . import _systemd
from ._logs import causal_line, journal, last_failure
from ._runtime.status import PAUSING

_PROPERTIES = ("ActiveState", "SubState", "StatusText", "Result", "Job", "InvocationID")


def watch(invocations: dict[str, str], seconds: float) -> dict[str, dict[str, Any]]:
    """`invocations` holds each unit's run as last seen, or ''. Another run means that the first one failed."""
    deadline = time.monotonic() + seconds
    while True:
        shown = _systemd.show(list(invocations), *_PROPERTIES)
        invocations = {unit: run or _begun_run(shown[unit]) for unit, run in invocations.items()}
        states = {unit: _state(shown[unit], run) for unit, run in invocations.items()}
        if set(states.values()) != {"starting"} or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    return {
        unit: {
            "state": state,
            "invocation": invocations[unit],
            "text": _failure(shown[unit], invocations[unit])
            if state == "failed"
            else shown[unit].get("StatusText", ""),
        }
        for unit, state in states.items()
    }


def _begun_run(unit: dict[str, str]) -> str:
    return "" if unit["ActiveState"] == "inactive" else unit["InvocationID"]  # a queued unit shows its previous run


def _state(unit: dict[str, str], invocation: str) -> str:
    if unit["ActiveState"] == "active":
        return "ready"
    if unit["ActiveState"] == "activating" and unit["StatusText"].startswith(PAUSING):  # it failed before we looked
        return "failed"
    queued = unit["ActiveState"] == "inactive" and unit["Job"] and not invocation
    loading = unit["ActiveState"] == "activating" and not unit["SubState"].startswith("auto-restart")
    return "starting" if queued or (loading and unit["InvocationID"] == invocation) else "failed"


def _failure(unit: dict[str, str], invocation: str) -> str:
    pauses = unit["StatusText"].startswith(PAUSING)
    lines = journal(f"_SYSTEMD_UNIT={unit['Id']}" if pauses else f"_SYSTEMD_INVOCATION_ID={invocation}")
    if unit.get("Result") == "timeout":
        return "The launcher did not report in time. Check whether `nvidia-smi` hangs."
    return last_failure(lines) or f"The unit ended with the result {unit.get('Result')}. {causal_line(lines) or ''}"
