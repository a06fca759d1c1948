"""Waiting for the first answers of units."""

from __future__ import annotations

from .action import Action


def failures_of(action: Action, waiting: list[str], began: float) -> dict[str, str]:
    """By unit, once each has answered or failed."""
    failures = {}
    said: dict[str, str] = {}
    while waiting:
        seen = action.patient_call("apply.watch_units", units=waiting, began=began)["units"]
        for unit, status in seen.items():
            if status["state"] == "failed":
                failures[unit] = f"{unit} did not start. {status['text']}"
            elif status["text"] not in ("", said.get(unit)):
                said[unit] = status["text"]
                action.say(f"{unit}: {status['text']}")
        waiting = [unit for unit, status in seen.items() if status["state"] == "starting"]
    return failures
