"""`gpulab load` and `gpulab unload`."""

from __future__ import annotations

import os
import subprocess
import sys

from .._apply import starts
from .._contract.paths import unit_name
from .._contract.run_folder import LOAD, RunFolder
from .._system.escaping import printable


def load(name: str) -> int:
    if os.geteuid():
        return _fail("that needs root. Run it with sudo, or send the model a request.")
    unit = unit_name(name)
    try:
        began = starts.begin_load(unit)
        while (seen := starts.watch([unit], began, 60)[unit])["state"] == "starting":
            print(printable(f"{name}: {seen['text']}"), flush=True)
    except subprocess.CalledProcessError as error:
        return _fail(f"systemd did not start {unit}: {error.stderr.strip()}")
    if seen["state"] == "failed":
        return _fail(f"{name} did not load. {seen['text']}")
    if seen["state"] == "lent":
        return _fail(f"{name} did not load, as someone has its card. See `gpulab status`.")
    print(printable(f"{name} is loaded."))
    return 0


def unload(name: str) -> int:
    if os.geteuid():
        return _fail("that needs root. Run it with sudo.")
    unit = unit_name(name)
    RunFolder.of(unit).clear([LOAD])
    try:
        starts.unload([unit])
    except subprocess.CalledProcessError as error:
        return _fail(f"systemd did not stop {unit}: {error.stderr.strip()}")
    print(printable(f"{name} is unloaded. The next request loads it again."))
    return 0


def _fail(message: str) -> int:
    print(printable(f"gpulab: {message}"), file=sys.stderr)
    return 1
