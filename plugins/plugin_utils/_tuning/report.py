"""What a tuning has found, for people and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from ...module_utils._cli.tables import columns, wrapped
from ...module_utils._contract.tuning import Measured
from .._engines.base.candidates import Parameter
from .._types.problems import GIB
from .search import CURRENT, Edits, Tournament
from .trials import HostBench, label

_HEAD = ("", "RUNS", "SPEED", "FIRST TOKEN S", "TOKENS/S", "CONTEXT", "GIB PLANNED / USED", "AGREEMENT", "SETTINGS")


def candidates_text(bench: HostBench, parameters: Sequence[Parameter]) -> str:
    """For check mode."""
    lines, current = ["These are tried, each on top of the fastest before it:"], bench.identity(CURRENT)
    for parameter in parameters:
        for edits in ((edit,) for series in parameter.series for edit in series):
            if bench.identity(edits) not in (None, current):
                lines.append(f"  {label(edits)}{', which changes answers' if parameter.changes_answers else ''}")
    return "\n".join([*lines, *_discarded(bench)])


def _discarded(bench: HostBench) -> Iterator[str]:
    if bench.discarded:
        yield "The plan discards these:"
    for edits, why in bench.discarded.items():
        yield from wrapped(f"{label(edits)}: {why}", "  ")


def document(name: str, host: str, bench: HostBench, found: Tournament) -> dict[str, Any]:
    winner = bench.planned(found.winner)
    numbers = {edits: number for number, edits in enumerate(one for one in found.tried if found.tried[one].results)}

    def short(edits: Edits) -> str:
        return f"#{numbers[edits[:-1]]} with {edits[-1]}" if edits[1:] and edits[:-1] in numbers else label(edits)

    return {
        "format": 1,
        "model": name,
        "host": host,
        "for": bench.workload["use"],
        "trials": [
            {"number": n, "settings": short(edits), **_trial(edits, bench, found)} for edits, n in numbers.items()
        ],
        "noise": round(found.noise.deviation, 4),
        "gain": round(found.gain, 3),
        "ended": found.ended,
        "best": winner.keys if winner else {},
    }


def _trial(edits: Edits, bench: HostBench, found: Tournament) -> dict[str, Any]:
    planned, tried = bench.planned(edits), found.tried[edits]
    assert planned
    current, fit = found.tried[CURRENT].seconds, planned.model.placement.fit

    def middle(values: Sequence[float | None]) -> float | None:
        return round(median(known), 3) if (known := [one for one in values if one is not None]) else None

    results: list[Measured] = tried.results
    return {
        "keys": planned.keys,
        "runs": len(results),
        "speed": round(current / tried.seconds, 3) if tried.seconds else None,
        "is_cut": not tried.times and bool(tried.seconds),
        "seconds": [round(one, 3) for one in tried.times],
        "first_token_seconds": middle([one["first_token_seconds"] for one in results]),
        "tokens_per_second": middle([one["tokens_per_second"] for one in results]),
        "context": fit.context,
        "memory": {
            "planned": max(fit.claims),
            "used": max(filter(None, (one["memory"] for one in results)), default=None),
        },
        "agreement": tried.agreement and round(tried.agreement, 2),
        "rejection": tried.rejection or next(filter(None, (one["failure"] for one in results)), None),
        "changes_answers": edits in found.apart,
    }


def result_text(found: Mapping[str, Any], bench: HostBench) -> str:
    trials = found["trials"]
    table = columns([_HEAD, *map(_row, trials)])
    lines = [table[0], *(row for row, one in zip(table[1:], trials, strict=True) if not one["changes_answers"])]
    if apart := [row for row, one in zip(table[1:], trials, strict=True) if one["changes_answers"]]:
        lines += ["", "These change answers, so they are never recommended:", *apart]
    lines += [
        line
        for one in trials
        if one["rejection"]
        for line in wrapped(f"#{one['number']}. {one['rejection']}", "Rejected: ")
    ]
    lines += [*_discarded(bench), ""]
    if found["ended"]:
        more = " Raise `llm_tune_time`." if found["ended"].startswith("the time") else ""
        lines += wrapped(f"The tuning is not whole, as {found['ended']}.{more}", "Warning: ")
    if not found["best"]:
        noise = f", which is {found['noise']:.1%} here" if found["noise"] else ""
        return "\n".join([*lines, f"Nothing has proved faster than the current settings beyond the noise{noise}."])
    gain = f"{'at least ' if trials[0]['is_cut'] else ''}{found['gain']:.2f} times as fast"
    lines.append(
        f"For {found['for']}, {found['model']} is {gain} with these keys. Put them into its entry, and run site.yml:"
    )
    return "\n".join([*lines, "", *(f"    {key}: {_as_yaml(value)}" for key, value in found["best"].items())])


def _as_yaml(value: object) -> str:
    text = json.dumps(value, default=str)
    return f"!unsafe {text}" if any(mark in text for mark in ("{{", "{%", "{#")) else text


def _row(trial: Mapping[str, Any]) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    memory, is_bound = trial["memory"], trial["is_cut"] and trial["keys"]
    return [
        f"#{trial['number']}",
        str(trial["runs"]),
        f"{'< ' if is_bound else ''}{shown(trial['speed'], '.2f')}",
        shown(trial["first_token_seconds"], ".2f"),
        shown(trial["tokens_per_second"], ".1f"),
        str(trial["context"]),
        f"{memory['planned'] / GIB:.1f} / {shown(memory['used'] and memory['used'] / GIB, '.1f')}",
        shown(trial["agreement"], ".0%"),
        trial["settings"],
    ]
