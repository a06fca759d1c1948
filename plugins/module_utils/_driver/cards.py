"""Which drivers run a card, by its PCI id, so that no driver is needed to tell."""

from __future__ import annotations

from typing import NamedTuple

OPEN, PROPRIETARY = "open", "proprietary"


class Generation(NamedTuple):
    first_id: int
    name: str
    first_branch: int  # none of our engines runs below 525, so older ones are not told apart
    last_branch: int | None
    modules: str | None  # None if either kind will do


_GENERATIONS = (
    Generation(0x0000, "Kepler or older", 0, 470, PROPRIETARY),
    Generation(0x1340, "Maxwell or Pascal", 0, 580, PROPRIETARY),
    Generation(0x1D80, "Volta", 0, 580, PROPRIETARY),
    Generation(0x1E00, "Turing or Ampere", 0, None, None),
    Generation(0x2300, "Hopper", 525, None, None),
    Generation(0x2400, "Ampere", 0, None, None),
    Generation(0x2680, "Ada", 525, None, None),
    Generation(0x2900, "Blackwell or newer", 570, None, OPEN),
)
_CAME_LATER = {0x2335: 550, 0x233B: 550}  # the H200
# For messages, where no driver has told a name.
_NAMES = {
    "Tesla P100": (0x15F7, 0x15F8, 0x15F9),
    "Tesla P40": (0x1B38,),
    "Tesla V100": (0x1DB1, 0x1DB3, 0x1DB4, 0x1DB5, 0x1DB6, 0x1DB7, 0x1DB8, 0x1DF0, 0x1DF2, 0x1DF5, 0x1DF6),
    "Tesla T4": (0x1EB8,),
    "A100": (0x20B0, 0x20B2, 0x20B5, 0x20F1),
    "RTX 3090": (0x2204,),
    "RTX A6000": (0x2230,),
    "H100": (0x2330, 0x2331),
    "H200": (0x2335, 0x233B),
    "RTX 4090": (0x2684,),
    "B200": (0x2901,),
    "RTX 5090": (0x2B85,),
}


class PciDevice(NamedTuple):
    address: str
    pci_id: int
    name: str | None = None

    @property
    def generation(self) -> Generation:
        found = [one for one in _GENERATIONS if one.first_id <= self.pci_id][-1]
        return found._replace(first_branch=_CAME_LATER.get(self.pci_id, found.first_branch))

    def __str__(self) -> str:
        name = self.name or next((name for name, ids in _NAMES.items() if self.pci_id in ids), None)
        return f"the {name or f'card 10de:{self.pci_id:04x}'} ({self.generation.name}) at {self.address}"

    def objection(self, branch: int, modules: str | None = None) -> str | None:
        _, _, first, last, needed = self.generation
        if last and branch > last:
            return f"Branch {branch} drops {self}. The last branch that runs it is {last}"
        if branch < first:
            return f"Branch {branch} is too old for {self}, which needs {first} or later"
        return f"The {modules} modules do not run {self}" if modules and needed not in (None, modules) else None
