"""A host that has answered. Whether it takes a model is asked of its own planner."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from .._placement.driver_checks import driver_fault
from .._planner.host_checks import check_machine
from .._planner.lending import plan_lending
from .._planner.plan import Plan
from .._planner.steps import Surveyed
from .._types import catalogue
from .._types.cards import Card
from .._types.host import Driver, Host
from .._types.problems import Problem, error
from .._types.spec import ModelSpec
from .._types.spec_digest import spec_digest
from .wanted import Wanted

Models = frozenset[Wanted]


class Member:
    def __init__(self, surveyed: Surveyed) -> None:
        self.name, self.host, self.settings = surveyed.host.name, surveyed.host, surveyed.settings
        self.surveyed = replace(surveyed, host=_repaired(surveyed.host))
        self.plans_made = 0
        self._plans: dict[tuple[Models, frozenset[str]], Plan] = {}

    @cached_property
    def own(self) -> list[ModelSpec]:
        return self.surveyed.with_quantizations(self.settings.models, ())

    @cached_property
    def fault(self) -> str | None:
        """What keeps it from starting any model."""
        if self.host.machine.fabric_manager not in (None, "active"):
            return "its fabric manager is not running"
        found = check_machine([ModelSpec("any", "/")], self.settings, self.host, applying=self.surveyed.applying)
        if any(problem.severity == "error" and not problem.model for problem in found):
            return "it is not ready to serve"
        return "its driver is out of order" if driver_fault(self.host) else None

    @cached_property
    def lends_all(self) -> bool:
        lendable = plan_lending(self.settings, self.surveyed.host).cards
        return bool(lendable) and all(card.uuid in lendable for card in self.host.cards)

    def holds(self, name: str) -> bool:
        return name in self.host.state.models and all(spec.name != name for spec in self.settings.models)

    def has_proven(self, name: str) -> bool:
        return self.host.state.pending.get(name, True) is not None

    def spec_of(self, model: Wanted) -> ModelSpec:
        return self.surveyed.as_deployed(model.specs[self.name])

    def is_edited(self, model: Wanted) -> bool:
        saved, spec = self.host.state.models[model.name], self.spec_of(model)
        same_state = (saved.started, saved.started and saved.on_demand) == (spec.serves, spec.on_demand)
        return not (same_state and (saved.is_rebuilt or saved.spec == spec_digest(spec)))

    def plan(self, models: Models, leaving: Collection[str] = ()) -> Plan:
        """With its own models, and as if its fault were mended."""
        key = models, frozenset(leaving) - {model.name for model in models}
        if key not in self._plans:
            described = {label: one for model in in_order(models) for label, one in model.described.items()}
            specs = [*self.own, *map(self.spec_of, in_order(models))]
            self._plans[key] = self.surveyed.planner(specs, sorted(key[1]), described).plan()
            self.plans_made += 1
        return self._plans[key]

    def objection(self, kept: Models, added: Models, leaving: Collection[str] = ()) -> Problem | None:
        """What the added models make worse. The errors that it has without them are its own plan's to report."""
        leaving = set(leaving) - {model.name for model in added}
        before, after = self.plan(kept, leaving), self.plan(kept | added, leaving)
        known = {(problem.model, problem.check) for problem in before.errors}
        errors = [one for one in after.errors if (one.model, one.check) not in known and (one.model or not self.fault)]
        names = sorted(model.name for model in added)
        if errors:
            return min(errors, key=lambda problem: problem.model not in names)
        for name in names:
            # A stopped one, or one whose check is ignored, gets a warning and no unit.
            if not after.runs(name) and name not in after.waiting:
                return next(problem for problem in reversed(after.problems) if problem.model == name)
        cards = {one.spec.name: one.placement.cards for one in before.models if self.is_deployed(one.spec.name)}
        for one in after.models:
            if cards.get(name := one.spec.name, one.placement.cards) != one.placement.cards:
                return error(name, "cards", f"It would have to move to other cards; `-e llm_refresh={name}` lets it.")
        return None

    def is_deployed(self, name: str) -> bool:
        return name in self.host.state.models and name not in self.settings.refresh


def in_order(models: Collection[Wanted]) -> list[Wanted]:
    return sorted(models, key=lambda model: model.name)


def _repaired(host: Host) -> Host:
    machine = replace(host.machine, fabric_manager=None)
    if not driver_fault(host):
        return replace(host, machine=machine)
    driver = Driver("ok", host.driver.library_version or host.driver.version or catalogue.DRIVER)
    return replace(host, machine=machine, driver=driver, cards=tuple(map(_as_catalogued, host.cards)))


def _as_catalogued(card: Card) -> Card:
    """A driver that is out of order tells a card's name at most."""
    if not (kind := catalogue.card_named(card.name)):
        return card
    return replace(card, capability=kind.capability, total=kind.memory, available=kind.memory, fault=None, strangers=())
