"""What a launcher writes to the journal and to its unit's status, and how that is read back."""

from __future__ import annotations

from typing import Literal

Event = Literal["loading", "serving", "failed", "other"]
PREFIX = "gpulab: "
FAILURE_PREFIX = "gpulab: failed: "
LOADING, SERVING, UNLOADING = "Loading the model", "Serving ", "Unloading, "
ASLEEP = "Asleep"  # begins the status of an on-demand model's launcher while no engine runs
NO_PROGRESS = "It has shown no answer and no progress"  # follows the status of one that serves
WAITING = "Waiting to start: "  # begins the status of a unit that cannot start for now
PAUSING = f"{WAITING}a pause of "
WEIGHTS_MISSING = "Its weights are missing"
KEY_IGNORED = "Its engine does not check its API key"  # begins the one failure that is not tried again unasked
KEY_IGNORED_STATUS = 78  # the launcher's exit status then, which the unit names in RestartPreventExitStatus


def read_event(line: str) -> tuple[Event | None, str]:
    """The event, which is None for a line of the engine's, and the line's text without our prefix."""
    if line.startswith(FAILURE_PREFIX):
        return "failed", line[len(FAILURE_PREFIX) :]
    if not line.startswith(PREFIX):
        return None, line
    text = line[len(PREFIX) :]
    return "loading" if text == LOADING else "serving" if text.startswith(SERVING) else "other", text
