"""The `gpu` facts, with what only the plan needs to know besides."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._contract.records import read_known_cards
from .._contract.survey import GpuFacts
from .._gpu import facts, libraries, modules, nvml
from .._system.files import read_text


def describe(bindings: Any, *, with_power: bool) -> GpuFacts:
    found = facts.gather(bindings)
    driver, cards = found["driver"], found["cards"]
    if driver["state"] != "absent":
        found["driver"] = {**driver, **modules.describe(Path("/"), healthy=driver["state"] == "ok")}
    if driver["state"] == "ok":
        found["driver"]["has_libcuda"] = libraries.loads("libcuda.so.1")
    known = read_known_cards()
    named = {card["uuid"] for card in cards}
    vanished = {card.pci_address: (uuid, card.name) for uuid, card in known.items() if uuid not in named}
    for card in cards:
        if card["state"] == "lost" and card["pci_address"]:
            card["pci_id"] = read_text(Path("/sys/bus/pci/devices", card["pci_address"], "device")).strip()
            if not card["uuid"] and card["pci_address"] in vanished:
                card["uuid"], card["name"] = vanished[card["pci_address"]]
    if with_power and driver["state"] == "ok":
        with nvml.session(bindings) as session:
            ranges = {card["uuid"]: session.power_range(card) for card in session.cards() if card["state"] != "lost"}
        for card in cards:
            card["watts"] = ranges.get(card["uuid"])
    return found
