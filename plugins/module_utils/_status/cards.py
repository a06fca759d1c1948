"""The cards and their holders, as the agent tells them to a gateway. Reading them touches no model."""

from __future__ import annotations

import json
import os
import shutil
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

from .._contract.loans import user_name
from .._contract.paths import unit_name
from .._contract.survey import CardFacts
from .._gpu import diagnosis, nvml
from .._system.files import read_fields
from .snapshot import Snapshot

_LITTLE_ROOM = 2**28


def print_host() -> None:
    bindings = nvml.load_bindings()
    print(json.dumps(describe_host(Snapshot(bindings), nvml.readings(bindings))))


def describe_host(snapshot: Snapshot, readings: dict[int, dict[str, float | None]]) -> dict[str, Any]:
    report, found, disks = snapshot.report(), list(driver_findings(snapshot)), disk_faults(snapshot)
    cards = [
        {
            **card,
            **readings.get(card["index"], {}),
            "pci_address": facts["pci_address"],
            "holders": _holders(facts, snapshot),
            "models": [name for name, info in snapshot.services.items() if card["uuid"] in info.cards],
        }
        for card, facts in zip(report["cards"], snapshot.gpu["cards"])
    ]
    conditions = {"driver": next((message for severity, message in found if severity == "error"), None)}
    for card in (one for one in cards if one["state"] != "unknown"):
        lost = f"This {card['name'] or 'card'} is lost. Check `dmesg` and its power."
        conditions[f"card {card['pci_address']}"] = lost if card["state"] == "lost" else None
    conditions.update({f"disk of {place}": fault for place, fault in disks.items()})
    found += [("error", fault) for fault in disks.values() if fault]
    found += [("warning", one) for one in overdue_loans(snapshot)]
    problems = [{"severity": severity, "message": message} for severity, message in found]
    return {
        "driver": report["driver"],
        "cards": cards,
        "problems": problems,
        "conditions": conditions,
        "working": snapshot.cards.working,
        "in_use": snapshot.cards.in_use,
    }


def _holders(card: CardFacts, snapshot: Snapshot) -> list[dict[str, Any]]:
    models = {unit_name(name): name for name in snapshot.services}
    held: Counter[tuple[str, bool, str]] = Counter()
    for process in card["processes"]:
        model = models.get(process["unit"] or "")
        holder = (model, True, "") if model else (process["name"] or "a process", False, _owner(process["pid"]))
        held[holder] += process["memory"] or 0
    return [
        {"name": name, "ours": ours, "user": user or None, "memory": size or None}
        for (name, ours, user), size in sorted(held.items())
    ]


def _owner(pid: int) -> str:
    uid = "".join(read_fields(Path(f"/proc/{pid}/status"), ":").get("Uid", "").split()[:1])
    return user_name(int(uid)) if uid else ""


def overdue_loans(snapshot: Snapshot) -> Iterator[str]:
    for card in snapshot.gpu["cards"]:
        if (loan := snapshot.lending["loans"].get(card["uuid"] or "")) and loan["overdue"]:
            yield f"The loan of card {card['index']} to {loan['user']} is overdue. Its models wait for their job."


def disk_faults(snapshot: Snapshot) -> dict[str, str | None]:
    """By a folder that we write to, one for each disk."""
    installs = sorted(os.path.dirname(saved.installs[0]) for saved in snapshot.state.models.values() if saved.installs)
    places = {os.stat(place).st_dev: place for place in reversed(["/var/lib", *installs]) if os.path.isdir(place)}
    return {
        place: f"The disk of {place} is full. Make room, and run site.yml."
        if shutil.disk_usage(place).free < _LITTLE_ROOM
        else None
        for place in sorted(places.values())
    }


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
