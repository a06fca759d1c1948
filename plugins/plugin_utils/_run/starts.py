"""Waiting for the first answers of units."""

from __future__ import annotations

from .action import Action


def outcome_of(action: Action, waiting: list[str], began: float) -> tuple[dict[str, str], list[str]]:
    """Once none is starting: the failures by unit, and the units whose cards have been lent meanwhile."""
    failures, lent = {}, []
    said: dict[str, str] = {}
    while waiting:
        seen = action.patient_call("apply.watch_units", units=waiting, began=began)["units"]
        for unit, status in seen.items():
            if status["state"] == "failed":
                failures[unit] = f"{unit} did not start. {status['text']}"
            elif status["state"] == "lent":
                lent.append(unit)
                action.say(f"Warning: {unit} has not answered, as its card has been lent. Run again after the loan.")
            elif status["text"] not in ("", said.get(unit)):
                said[unit] = status["text"]
                action.say(f"{unit}: {status['text']}")
        waiting = [unit for unit, status in seen.items() if status["state"] == "starting"]
    return failures, lent
