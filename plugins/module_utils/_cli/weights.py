"""`gpulab weights`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
from typing import Sequence

from .._apply.store import StoredWeights, delete, is_shared, stored_weights
from .._contract.locks import Locked, host_lock
from .._survey import deployed
from .._system.escaping import printable
from .tables import columns


def show_weights(options: argparse.Namespace) -> int:
    if options.prune and os.geteuid():
        return _fail("that needs root. Run it with sudo.")
    if options.prune and is_shared(options.weights_dir):
        return _fail(f"other hosts may use {options.weights_dir} too, so nothing is deleted. Do that by hand.")
    try:
        with contextlib.ExitStack() as locks:
            for name in ("jobs", "state") if options.prune else ():  # so that no run begins to need one meanwhile
                locks.enter_context(host_lock(name))
            state, unreadable, _ = deployed.state_and_units()[0]
            if options.prune and unreadable:
                return _fail(f"{unreadable}, so nothing is deleted. Run site.yml first.")
            found = stored_weights(options.weights_dir, state)
            for one in found if options.prune else ():
                if not one.used_by:
                    delete(one)
    except (Locked, OSError) as error:
        return _fail(str(error))
    print(_as_json(found, options) if options.json else _as_text(found, options))
    return 0


def _as_json(found: Sequence[StoredWeights], options: argparse.Namespace) -> str:
    weights = [
        {
            "path": str(one.folder),
            "size": one.size,
            "used_by": one.used_by,
            "deleted": options.prune and not one.used_by,
        }
        for one in found
    ]
    return json.dumps({"format": 1, "weights": weights}, indent=2)


def _as_text(found: Sequence[StoredWeights], options: argparse.Namespace) -> str:
    if not found:
        return printable(f"Nothing has been downloaded or converted in {options.weights_dir}.")
    unused = "deleted" if options.prune else "nothing"
    rows = [[f"{one.size / 2**30:.1f}", ", ".join(one.used_by) or unused, str(one.folder)] for one in found]
    size = f"{sum(one.size for one in found if not one.used_by) / 2**30:.1f} GiB"
    last = f"That has freed {size}." if options.prune else f"`sudo gpulab weights --prune` would free {size}."
    return "\n".join([*columns([["GIB", "USED BY", "FOLDER"], *rows]), "", last])


def _fail(message: str) -> int:
    print(printable(f"gpulab: {message}"), file=sys.stderr)
    return 1
