"""What is wrong with the driver and the cards, whichever models there are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict

from ...module_utils._gpu import diagnosis
from .._types.host import Host
from .._types.problems import Problem, warning


def _old_cards(host: Host) -> list[str]:
    return [card.label for card in host.cards if diagnosis.is_before_turing(card.pci_id)]


def driver_fault(host: Host) -> str | None:
    if host.cpu_only or host.driver.state == "ok":
        return None
    return diagnosis.fault(asdict(host.driver), _old_cards(host), host.machine.os)


def check_cards(host: Host, *, device_filter: bool) -> Iterator[Problem]:
    if host.driver.state != "ok":
        return
    warnings = diagnosis.warnings(asdict(host.driver), _old_cards(host), host.machine.os)
    yield from (warning(None, "driver", warn) for warn in warnings)
    unfiltered = "" if device_filter else " Without the device filter, it can stop vLLM on the other cards too."
    for card in host.cards:
        if card.fault and "lost" in card.fault and card.label not in " ".join(warnings):
            yield warning(None, "cards", f"C{card.label[1:]}, {card.uuid}, {card.fault}.{unfiltered}")
