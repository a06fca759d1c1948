"""`gpulab usage`."""

from __future__ import annotations

import argparse
import calendar
import json
import sys
import time

from .._contract.durations import seconds_in
from .._contract.usage import FIGURES, Usage, summed
from .tables import columns


def moment(typed: str) -> float:
    if (seconds := seconds_in(typed)) is not None:
        return max(time.time() - seconds, 0)
    try:
        return max(calendar.timegm(time.strptime(typed.strip(), "%Y-%m-%d")), 0)
    except ValueError:
        raise argparse.ArgumentTypeError(
            "give a span such as 30m, 12h, 7d or 2w, or a day such as 2027-01-31"
        ) from None


def show_usage(options: argparse.Namespace) -> int:
    try:
        rows = summed(Usage().rows(options.since), [options.by])
    except PermissionError:
        print("gpulab: the records of usage need root. Run it with sudo.", file=sys.stderr)
        return 1
    except FileNotFoundError:
        print("gpulab: this host has no records of usage. Run it on a host of the group llm_gateway.", file=sys.stderr)
        return 1
    head = [name.upper().replace("_", " ") for name in (options.by, *FIGURES)]
    table = columns([head, *([row[options.by] or "-", *(str(row[name]) for name in FIGURES)] for row in rows)])
    text = "\n".join(table) if rows else "No request is on record for that time."
    print(json.dumps({"format": 1, "rows": rows}, indent=2) if options.json else text)
    return 0
