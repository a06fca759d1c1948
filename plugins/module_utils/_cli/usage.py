"""`gpulab usage`."""

from __future__ import annotations

import argparse
import calendar
import json
import sys
import time
from typing import Any

from .._contract.durations import seconds_in
from .._contract.events import moment_text
from .._contract.usage import FIGURES, Usage, find_record, summed
from .._system.escaping import printable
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
        return _show_record(options) if options.request else _show_sums(options)
    except PermissionError:
        print("gpulab: the records of usage need root. Run it with sudo.", file=sys.stderr)
        return 1
    except FileNotFoundError:
        print("gpulab: this host has no records of usage. Run it on a host of the group llm_gateway.", file=sys.stderr)
        return 1


def _show_record(options: argparse.Namespace) -> int:
    if not (record := find_record(options.request.strip().lower())):
        fix = "Give the X-Request-Id of a request to a model that has ended, on the gateway that answered it."
        print(f"gpulab: no record has that id. {fix}", file=sys.stderr)
        return 1
    lines = (printable(f"{name.replace('_', ' '):20} {_shown(name, value)}") for name, value in record.items())
    print(json.dumps({"format": 1, **record}, indent=2) if options.json else "\n".join(lines))
    return 0


def _shown(name: str, value: Any) -> str:
    if name == "time":
        return moment_text(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)


def _show_sums(options: argparse.Namespace) -> int:
    rows = summed(Usage().rows(options.since), [options.by])
    head = [name.upper().replace("_", " ") for name in (options.by, *FIGURES)]
    table = columns([head, *([row[options.by] or "-", *(str(row[name]) for name in FIGURES)] for row in rows)])
    text = "\n".join(table) if rows else "No request is on record for that time."
    print(json.dumps({"format": 1, "rows": rows}, indent=2) if options.json else text)
    return 0
