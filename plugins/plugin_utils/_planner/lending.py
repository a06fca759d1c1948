"""`llm_lending` as a unit, and what a loan keeps a run from doing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...module_utils._cli.tables import loan_text
from ...module_utils._contract.paths import LENDING_UNIT
from ...module_utils._contract.shapes import fits
from ...module_utils._contract.state import SavedModel
from ...module_utils._contract.unit_files import note_in, with_note
from .._config.settings import Settings
from .._placement.driver_checks import driver_fault
from .._placement.eligible import named_cards
from .._render.helper_units import lending_unit
from .._types.host import Host
from .._types.problems import Problem, error, warning
from .._types.secrecy import shown
from .._types.spec import ModelSpec
from .spanning import Peers

_VARIABLE = "llm_lending"


@dataclass(frozen=True)
class LendingPlan:
    cards: frozenset[str] = frozenset()
    units: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def plan_lending(settings: Settings, host: Host) -> LendingPlan:
    if not (lending := settings.lending):
        return LendingPlan()
    deployed = host.units.get(LENDING_UNIT)
    if driver_fault(host):  # its cards cannot be told now
        return LendingPlan(units={LENDING_UNIT: deployed.text} if deployed and deployed.ours else {})
    noted = note_in(deployed.text if deployed and _VARIABLE not in settings.refresh else "")
    held = noted["indices"] if fits(noted, {"indices": {str: str}}) else {}
    named, indices, problems = named_cards(lending.gpus or (), held, host, _VARIABLE)
    cards = [card.uuid for card in host.cards if lending.gpus is None or card in named]
    if not cards or not host.machine.systemd:
        return LendingPlan(problems=problems)
    for name in host.unknown_groups:
        problems.append(error(None, "input", f"The host has no group `{shown(name)}`. Correct `{_VARIABLE}.groups`."))
    text = with_note(lending_unit(settings.places, cards, lending.groups, lending.longest, host), {"indices": indices})
    return LendingPlan(frozenset(cards), {LENDING_UNIT: text}, problems)


def is_sole_replica(spec: ModelSpec, settings: Settings) -> bool:
    entry = settings.lab_models.entries.get(spec.name) if settings.lab_models else None
    return bool(spec.is_of_the_lab and entry and entry.replicas == 1)


def hindrances(name: str, planned: SavedModel, host: Host, peers: Peers | None) -> Iterator[str]:
    """Why it could not start now, or is away."""
    deployed = host.deployed.get(name, SavedModel())
    own = {*planned.claims, *(deployed.claims if deployed.started else ())}
    for card in (card for card in host.cards if card.uuid in own):
        if loan := host.loans.get(card.uuid):
            yield f"{card.label} is lent to {loan_text(loan)}"
        elif planned.on_demand and card.uuid in planned.claims and (users := host.in_use.get(card.uuid)):
            yield f"{users[0]} computes on {card.label}"
    if (unit := host.our_unit(name)) and unit.is_lent:
        yield "a card that it needs is lent"
    for other, nodes in (peers or {}).items():
        if name in nodes and not nodes[name]["shared"]:
            yield f"its card on {other} is lent"


def loan_warning(name: str, why: str, *, is_edited: bool) -> Problem:
    what = "Its edit waits" if is_edited else "It waits"
    return warning(name, "cards", f"{what}, since {why}. The first run after that carries it out.")
