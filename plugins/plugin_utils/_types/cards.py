"""Cards and the links between them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._contract.survey import CardFacts, LinkFacts
from .problems import MIB, gib
from .spec import Selector, name_matches
from .variant import Capability

LINKS = ("NVLink", "one PCIe switch", "PCIe on one CPU socket", "PCIe", "PCIe across sockets")  # best first
_PCIE_RANKS = {"switch": 1, "socket": 2, "system": 4}
_IDLE = 64 * MIB  # an idle card shows a few MiB as used


@dataclass(frozen=True)
class Process:
    pid: int
    name: str | None
    unit: str | None
    container: str | None
    memory: int | None

    def __str__(self) -> str:
        home = f", container {self.container}" if self.container else f", {self.unit}" if self.unit else ""
        size = "an unknown amount" if self.memory is None else f"{gib(self.memory)} ({self.memory // MIB} MiB)"
        return f"{self.name or 'a process'} (pid {self.pid}{home}) holds {size}"


@dataclass(frozen=True, eq=False)
class Card:
    """The host's RAM is a card too, with no capability, so that CPU models are placed like all others."""

    index: int | None
    uuid: str
    name: str
    pci_address: str | None
    capability: Capability | None
    total: int  # as CUDA sees it, without the driver's reserve
    available: int  # free, or held by our own units
    fault: str | None = None
    strangers: tuple[Process, ...] = ()
    pci_id: str | None = None  # of a card that the driver does not see
    watts: Sequence[int] | None = None  # its least and greatest power limit

    @property
    def is_cpu(self) -> bool:
        return self.uuid == "cpu"

    @property
    def taken(self) -> int:
        return self.total - self.available if self.total - self.available > _IDLE else 0

    @property
    def label(self) -> str:
        number = self.pci_address if self.index is None else self.index
        return "the host's RAM" if self.is_cpu else f"card {number} ({self.name})"

    def holders(self) -> list[str]:
        unlisted = self.taken - sum(process.memory or 0 for process in self.strangers)
        known = all(process.memory is not None for process in self.strangers)
        hidden = [f"something that the driver does not list holds {gib(unlisted)}"]
        return [*map(str, self.strangers), *(hidden if known and unlisted > 4 * _IDLE and not self.is_cpu else [])]

    def matches(self, selector: Selector) -> bool:
        if selector.kind == "name":
            return name_matches(selector.value, self.name)
        return str(getattr(self, selector.kind)).lower() == selector.value.lower()


@dataclass(frozen=True)
class Link:
    rank: int = 3  # in LINKS
    p2p: bool | None = None

    @property
    def is_nvlink(self) -> bool:
        return not self.rank


def read_cards(facts: Iterable[CardFacts], our_units: Mapping[str, Mapping[str, int]]) -> tuple[Card, ...]:
    """In PCI order. `our_units` holds what each unit was planned to take of each card, for drivers that do not tell."""
    cards = (_card(entry, our_units) for entry in facts)
    return tuple(sorted(cards, key=lambda card: (card.pci_address or "~", card.index or 0)))


def _card(facts: CardFacts, our_units: Mapping[str, Mapping[str, int]]) -> Card:
    memory, capability = facts["memory"], facts["compute_capability"]
    total = (memory["total"] or 0) - (memory["reserved"] or 0)
    processes = [Process(**process) for process in facts["processes"]]
    ours = {
        (process.unit, process.memory and process.pid): process.memory
        or our_units[process.unit].get(facts["uuid"] or "", 0)
        for process in processes
        if process.unit is not None and process.unit in our_units
    }
    faults = {"lost": "is lost: check `dmesg` and its power", "mig": "is in MIG mode: turn that off to use it whole"}
    untold = None if total and capability and facts["uuid"] else "does not tell its memory, capability or UUID"
    major, _, minor = (capability or "0.0").partition(".")
    return Card(
        index=facts["index"],
        uuid=facts["uuid"] or f"unknown-{facts['pci_address'] or facts['index']}",
        name=facts["name"] or "unknown",
        pci_address=facts["pci_address"],
        capability=(int(major), int(minor)) if capability else None,
        total=total,
        available=min(total, (memory["free"] or 0) + sum(ours.values())),
        fault=faults.get(facts["state"], untold),
        strangers=tuple(process for process in processes if process.unit not in our_units),
        pci_id=facts.get("pci_id"),
        watts=facts.get("watts"),
    )


def read_links(facts: Iterable[LinkFacts]) -> dict[frozenset[str], Link]:
    return {
        frozenset(link["cards"]): Link(
            0 if link["kind"] == "nvlink" else _PCIE_RANKS.get(link["pcie_path"] or "", 3), link["p2p"]
        )
        for link in facts
    }


def dotted(version: Collection[int] | None) -> str:
    return ".".join(map(str, version or "?"))
