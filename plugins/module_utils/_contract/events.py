"""What a launcher writes to the journal and to its unit's status, and how that is read back."""

from __future__ import annotations

import calendar
import re
import time
from typing import Literal

Event = Literal["loading", "serving", "failed", "other"]
_MOMENT = "%Y-%m-%d %H:%M:%S UTC"
PREFIX = "gpulab: "
FAILURE_PREFIX = "gpulab: failed: "
LOADING, SERVING, UNLOADING = "Loading the model", "Serving ", "Unloading, "
MEETING = "Waiting for the other nodes"
DRAINING = "Draining"
ASLEEP = "Asleep"  # begins the status of an on-demand model's launcher while no engine runs
NO_PROGRESS = "It has shown no answer and no progress"  # follows the status of one that serves
LENT = "Its card is lent"  # begins the status of a launcher that has stepped aside
LENT_RETRY_SECONDS = 60  # for clients, where a loan has no time
WAITING = "Waiting to start: "  # begins the status of a unit that cannot start for now
PAUSING = f"{WAITING}a pause of "
WEIGHTS_MISSING = "Its weights are missing"
KEY_IGNORED = "Its engine does not check its API key"  # begins the one failure that is not tried again unasked
KEY_IGNORED_STATUS = 78  # the launcher's exit status then, which the unit names in RestartPreventExitStatus


def is_returning(status: str) -> bool:
    """For an always-on model whose unit is active: a unit stays up through a loan, and loads again after it."""
    return bool(status) and not status.startswith((SERVING, LENT))


def moment_text(moment: float) -> str:
    return time.strftime(_MOMENT, time.gmtime(moment))


def lent_text(until: float | None) -> str:
    return f"{LENT} until {moment_text(until)}." if until else f"{LENT} until a job ends."


def lent_until(text: str) -> float | None:
    match = re.match(rf"{LENT} until ([\d :-]+ UTC)", text)
    return calendar.timegm(time.strptime(match[1], _MOMENT)) if match else None


def read_event(line: str) -> tuple[Event | None, str]:
    """The event, which is None for a line of the engine's, and the line's text without our prefix."""
    if line.startswith(FAILURE_PREFIX):
        return "failed", line[len(FAILURE_PREFIX) :]
    if not line.startswith(PREFIX):
        return None, line
    text = line[len(PREFIX) :]
    return "loading" if text == LOADING else "serving" if text.startswith(SERVING) else "other", text
