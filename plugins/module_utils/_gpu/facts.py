"""The `gpu` facts: NVML is the authority, and the kernel fills in what NVML cannot see."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from .._contract.survey import GpuFacts
from . import kernel, nvml


def gather(bindings: Any, root: Path = Path("/")) -> GpuFacts:
    on_bus = kernel.cards_on_bus(root)
    loaded, library = kernel.loaded_driver_version(root), kernel.library_version(root)
    driver = {"state": "ok", "version": loaded, "library_version": library, "cuda": None, "error": None}
    cards: list[dict[str, Any]] = []
    links: list[dict[str, Any]] = []
    try:
        with nvml.session(bindings) as session:
            driver.update(version=session.ask("nvmlSystemGetDriverVersion") or loaded, cuda=session.cuda_version())
            cards = session.cards()
            links = session.links(cards)
    except nvml.Unavailable as failure:
        driver.update(state=_driver_state(failure.code, loaded), error=str(failure))
    for card in cards:
        card["processes"] = [{**held, **kernel.describe_process(root, held["pid"])} for held in card["processes"]]
    _add_unseen_cards(cards, on_bus)
    return cast(GpuFacts, {"driver": driver, "cards": cards, "links": links})  # NVML's bindings have no types


def _driver_state(code: int, loaded: str | None) -> str:
    if code == nvml.LIBRARY_NOT_FOUND:
        return "broken" if loaded else "absent"
    return {nvml.DRIVER_NOT_LOADED: "not_loaded", nvml.VERSION_MISMATCH: "mismatch"}.get(code, "broken")


def _add_unseen_cards(cards: list[dict[str, Any]], on_bus: dict[str, dict[str, Any]]) -> None:
    """Cards on the bus that NVML gave no address for fill its gaps, in bus order. The rest are lost."""
    seen = {card["pci_address"] for card in cards}
    unseen = [card for address, card in on_bus.items() if address not in seen]
    for card in cards:
        if card["pci_address"] is None and unseen:
            card.update({key: card[key] or value for key, value in unseen.pop(0).items()})
    cards.extend({**nvml.unknown_card(), **card} for card in unseen)
