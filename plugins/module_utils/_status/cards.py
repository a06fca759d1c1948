"""The cards and their holders, as the agent tells them to a gateway. Reading them touches no model."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

from .._contract.paths import unit_name
from .._gpu import diagnosis, nvml
from .._system.files import read_fields
from .snapshot import Snapshot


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


def driver_findings(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    driver, cards = snapshot.gpu["driver"], snapshot.gpu["cards"]
    lost = {f"card {c['pci_address']} ({c['name'] or 'unknown'})": c for c in cards if c["state"] == "lost"}
    old = [label for label, card in lost.items() if diagnosis.is_before_turing(card.get("pci_id"))]
    system = read_fields(Path("/etc/os-release"), "=").get("PRETTY_NAME", "")
    if driver["state"] == "ok":
        warnings = diagnosis.warnings(driver, old, system)
        warnings += [] if driver.get("has_libcuda", True) else [diagnosis.without_libcuda(driver, system)]
        warnings += [
            f"C{label[1:]} is lost. Check `dmesg` and its power." for label in lost if label not in str(warnings)
        ]
        yield from (("warning", warn) for warn in warnings)
    elif cards or driver["state"] != "absent":
        yield "error", diagnosis.fault(driver, old, system)
