"""Starts units, and watches them until each is ready or has failed. No earlier start has a say in that."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from typing import Sequence

from .._contract.events import LENT, is_returning
from .._contract.paths import FAILURE_COUNT, UNITS, is_model_unit, socket_name
from .._contract.run_folder import CHECK, LOAD, RunFolder
from .._status.failures import why_it_failed
from .._system import systemd


def begin(units: Sequence[str]) -> float:
    """Returns the time, by this host's clock. An on-demand model is started anew, and gives a first answer."""
    for unit in units:  # systemd leaves them behind when a unit is stopped between two attempts
        for path in (RunFolder.of(unit).path / FAILURE_COUNT, RunFolder.of(unit).failure_file):
            with contextlib.suppress(OSError):
                path.unlink()
    subprocess.run(["systemctl", "reset-failed", "--", *units], capture_output=True)  # fails for one that is not loaded
    began = time.time()
    on_demand = list(filter(_is_on_demand, units))
    if others := [unit for unit in units if unit not in on_demand]:
        _start(others)
    if on_demand:
        unload(on_demand)  # only now that its files are in place, since a waiting request starts it again at once
        for unit in on_demand:
            RunFolder.of(unit).request(CHECK)
        _start(on_demand)
    return began


def unload(units: Sequence[str]) -> None:
    stopping = subprocess.run(["systemctl", "stop", "--", *units], capture_output=True, text=True)
    if "canceled" not in stopping.stderr:  # by a request, whose start systemd queues as the old process ends
        stopping.check_returncode()


def begin_load(unit: str) -> float:
    began = time.time()
    RunFolder.of(unit).request(LOAD)
    _start([unit])
    return began


def _start(units: Sequence[str]) -> None:
    subprocess.run(["systemctl", "start", "--no-block", "--", *units], capture_output=True, text=True, check=True)


def _is_on_demand(unit: str) -> bool:
    return is_model_unit(unit) and os.path.exists(f"{UNITS}/{socket_name(unit)}")


def watch(units: Sequence[str], began: float, seconds: float) -> dict[str, dict[str, str]]:
    deadline = time.monotonic() + seconds
    while True:
        shown = systemd.show(units, "ActiveState", "SubState", "StatusText", "Result", "Job", "NRestarts")
        states = {unit: (_load_state if _is_on_demand(unit) else _state)(shown[unit]) for unit in units}
        if set(states.values()) != {"starting"} or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    return {
        unit: {"state": state, "text": _failure(shown[unit], began) if state == "failed" else _progress(shown[unit])}
        for unit, state in states.items()
    }


def _state(unit: dict[str, str]) -> str:
    if unit["ActiveState"] == "active":
        if is_model_unit(unit["Id"]) and is_returning(_progress(unit)):
            return "starting"
        return "lent" if _progress(unit).startswith(LENT) else "ready"
    if int(unit.get("NRestarts") or 0) or unit["SubState"].startswith("auto-restart"):  # `begin` has reset the count
        return "failed"
    queued = unit["ActiveState"] in ("inactive", "failed") and unit["Job"]
    return "starting" if queued or unit["ActiveState"] == "activating" else "failed"


def _load_state(unit: dict[str, str]) -> str:
    folder = RunFolder.of(unit["Id"])
    if not folder.requests():
        return "failed" if folder.failure() else "lent" if folder.lent_file.exists() else "ready"
    if unit["ActiveState"] == "inactive" and not unit["Job"]:  # its launcher was just ending when it was asked
        _start([unit["Id"]])
    return "failed" if unit["ActiveState"] == "failed" and not unit["Job"] else "starting"


def _progress(unit: dict[str, str]) -> str:
    return unit.get("StatusText", "") if unit["ActiveState"].startswith("activ") else ""  # else an earlier start's


def _failure(unit: dict[str, str], began: float) -> str:
    if failure := _is_on_demand(unit["Id"]) and RunFolder.of(unit["Id"]).failure():
        return failure.cause
    if unit.get("Result") == "timeout":
        return "The launcher did not report in time. Check whether `nvidia-smi` hangs."
    cause = why_it_failed(unit["Id"], began)
    return cause or f"The unit ended with the result {unit.get('Result')}."
