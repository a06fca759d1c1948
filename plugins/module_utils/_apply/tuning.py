"""Root's side of a tuning. It changes no unit: the model's own launcher runs the trials."""

from __future__ import annotations

import contextlib
import json
import subprocess
import time
from typing import Any

from .._contract.locks import host_lock
from .._contract.tuning import (
    TUNED,
    TrialSpec,
    TuningRequest,
    progress_file,
    read_progress,
    read_request,
    request_file,
)
from .._system import systemd
from .._system.errors import HostError
from .._system.files import write_whole

_FOLLOWED_SECONDS, _WATCH_SECONDS = 30, 8


def begin(service: str, tuning_id: str, seconds: float) -> dict[str, Any]:
    """The restart drains the model, and gives it a launcher of this version."""
    with host_lock("tuning"):
        earlier = read_request(service)
        if earlier and earlier["id"] == tuning_id:  # the connection has dropped
            return {}
        if earlier and time.time() - request_file(service).stat().st_mtime < _FOLLOWED_SECONDS:
            raise HostError("Another run is tuning this model. If that run has just been killed, wait half a minute.")
        request_file(service).parent.mkdir(parents=True, exist_ok=True)
        _write(service, {"id": tuning_id, "until": time.time() + seconds, "trial": None})
        subprocess.run(
            ["systemctl", "restart", "--no-block", "--", f"{service}.service"], check=True, capture_output=True
        )
    return {}


def follow(service: str, tuning_id: str, trial: TrialSpec) -> dict[str, Any]:
    """Asks for that trial, however often this is called, and waits a little for its result."""
    request, deadline = read_request(service), time.monotonic() + _WATCH_SECONDS
    if not request or request["id"] != tuning_id:
        return {"doing": "", "result": None, "ended": "the host has rebooted, or another run has taken over"}
    _write(service, {**request, "trial": trial})
    while True:
        progress = read_progress(service, tuning_id)
        if progress and (progress["ended"] or (progress["number"] == trial["number"] and progress["result"])):
            return {**progress, "result": progress["result"] if progress["number"] == trial["number"] else None}
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    ended = "the time is over" if time.time() > request["until"] else None
    if progress and not _is_tuned(service):
        ended = "its unit has been restarted or stopped"
    return {"doing": progress["doing"] if progress else "draining", "result": None, "ended": ended}


def end(service: str, tuning_id: str) -> dict[str, Any]:
    """`is_over` once the launcher has let go. It then starts the model as it was."""
    if (request := read_request(service)) and request["id"] != tuning_id:
        return {"is_over": True}
    request_file(service).unlink(missing_ok=True)
    deadline = time.monotonic() + _WATCH_SECONDS
    while not (is_over := not _is_tuned(service)) and time.monotonic() < deadline:
        time.sleep(0.05)
    if is_over:
        with contextlib.suppress(OSError):
            progress_file(service).unlink()
        # Or a launcher that has died during the tuning would pass for a failed start.
        subprocess.run(["systemctl", "reset-failed", "--", f"{service}.service"], capture_output=True)
    return {"is_over": is_over}


def _write(service: str, request: TuningRequest) -> None:
    write_whole(request_file(service), json.dumps(request))


def _is_tuned(service: str) -> bool:
    (shown,) = systemd.show([f"{service}.service"], "ActiveState", "StatusText").values()
    return shown["ActiveState"] in ("active", "deactivating") and shown["StatusText"].endswith(TUNED)
