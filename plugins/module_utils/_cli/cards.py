"""The cards and their holders, as the agent tells them to a gateway. Reading them touches no model."""

from __future__ import annotations

import json
from typing import Any

from .._contract.paths import unit_name
from .._gpu import nvml
from .doctor import driver_findings
from .status import Snapshot


def print_host() -> None:
    print(json.dumps(describe_host(Snapshot(nvml.load_bindings()))))


def describe_host(snapshot: Snapshot) -> dict[str, Any]:
    report, models = snapshot.report(), {unit_name(name): name for name in snapshot.services}
    cards = []
    for card, facts in zip(report["cards"], snapshot.gpu["cards"]):
        held: dict[tuple[str, bool], int] = {}
        for process in facts["processes"]:
            model = models.get(process["unit"] or "")
            holder = model or process["name"] or "a process", bool(model)
            held[holder] = held.get(holder, 0) + (process["memory"] or 0)
        holders = [{"name": name, "ours": ours, "memory": size or None} for (name, ours), size in sorted(held.items())]
        cards.append({**card, "holders": holders})
    problems = [{"severity": severity, "message": message} for severity, message in driver_findings(snapshot)]
    return {"driver": report["driver"], "cards": cards, "problems": problems}
