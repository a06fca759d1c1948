"""The model that is tuned. Each candidate is planned as `site` would plan it once its lines are in the inventory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...module_utils._contract.tuning import Use
from .._config.keys import KEYS_OF_A_MODEL, KEYS_OF_THE_LAB
from .._config.models import read_entries
from .._config.settings import LISTS
from .._engines import ENGINES
from .._engines.base.candidates import Edit, Parameter
from .._planner.models import PlannedModel
from .._planner.plan import Plan
from .._planner.steps import Surveyed
from .._render.command import command_line
from .._types.problems import BadInput, Refusal
from .._types.spec import ModelSpec
from .entries import edited_keys

LEAST_CONTEXT = 0.75  # of the present one, where the user has left it to the plan
_PORTS = range(27000, 28000)  # below those of on-demand engines and of nodes, and those that Linux hands out


@dataclass(frozen=True)
class PlannedTrial:
    keys: dict[str, Any]
    model: PlannedModel


class Subject:
    def __init__(self, name: str, surveyed: Surveyed, variables: Mapping[str, Any]) -> None:
        self.name, self.host, self._surveyed = name, surveyed.host, surveyed
        settings = surveyed.settings
        of_the_lab = settings.lab_models.entries if settings.lab_models else {}
        own = {spec.name: spec for spec in settings.models}
        here = {name: entry.spec for name, entry in of_the_lab.items() if name in self.host.deployed}
        self._specs = {name: surveyed.as_deployed(spec) for name, spec in (here | own).items()}
        entries = [one for listing in LISTS for one in variables.get(listing, ()) if isinstance(one, Mapping)]
        entry = next((one for one in entries if str(one.get("name")).strip() == name), None)
        if name not in self._specs or entry is None:
            raise Refusal("input", f"{name} is deployed, and no longer listed. Run site.yml first.")
        self._entry = entry
        self._check_is_tunable(self._specs[name])
        self._before = self._plan(self._specs[name])
        self.current = PlannedTrial({}, self._deployed_model())
        self.engine = ENGINES[self.current.model.placement.options.variant.engine]

    def _check_is_tunable(self, spec: ModelSpec) -> None:
        if spec.spans:
            raise Refusal("input", f"{self.name} spans hosts, and `tune` works on the cards of one.")
        if not (spec.serves and self.host.serves(self.name)):
            raise Refusal("host", f"{self.name} does not serve. Bring it up with site.yml first.")

    def _deployed_model(self) -> PlannedModel:
        plan, deployed = self._before, self.host.deployed[self.name]
        if plan.errors:
            raise Refusal("host", f"The host's plan has an error. {plan.errors[0].message}")
        unit = self.host.our_unit(self.name)
        if self.name in plan.waiting or (unit and unit.is_lent) or self.host.loans.keys() & deployed.claims:
            raise Refusal("cards", f"{self.name} is away, for a loan or for another tuning. Run again once it is back.")
        model = next((one for one in plan.models if one.spec.name == self.name), None)
        if not model or model.unit != deployed.unit or self.host.runtime != self._surveyed.runtime_digest:
            raise Refusal("host", f"{self.name} is not as the inventory and this release have it. Run site.yml first.")
        if not model.placement.layout.setup.generates:
            raise Refusal("input", f"`tune` measures models that write text, and {self.name} does not.")
        return model

    def _plan(self, spec: ModelSpec) -> Plan:
        return self._surveyed.planner(list((self._specs | {self.name: spec}).values()), (), {}).plan()

    def parameters(self, use: Use) -> list[Parameter]:
        placement = self.current.model.placement
        return self.engine.parameters(placement.layout, placement.fit, placement.cards, use, self.host)

    def planned(self, edits: Sequence[Edit]) -> PlannedTrial | str:
        """Or why it is discarded."""
        keys = edited_keys(self._entry, edits, self.engine.flags)
        found, problems = read_entries("llm_models", [{**self._entry, **keys}], KEYS_OF_A_MODEL | KEYS_OF_THE_LAB, 1)
        if problems:
            return problems[0].message
        spec = replace(self._specs[self.name], **{key: getattr(found[0][0], key) for key in keys})
        try:
            plan = self._plan(spec)
        except BadInput as mistake:
            return mistake.message
        if plan.errors:
            return plan.errors[0].message
        model = next((one for one in plan.models if one.spec.name == self.name), None)
        if not model or self.name in plan.waiting:
            return "Someone else holds the memory that it needs."
        return next(self._objections(model, plan), None) or PlannedTrial(keys, model)

    def _objections(self, model: PlannedModel, plan: Plan) -> Iterator[str]:
        now, new = self.current.model.placement, model.placement
        if new.cards != now.cards or (new.fit.is_tight and not now.fit.is_tight):
            yield "It does not fit the model's cards."
        if new.fit.context < LEAST_CONTEXT * now.fit.context:
            yield f"It leaves a context of only {new.fit.context} tokens."
        if (
            model.saved.installs != self.current.model.saved.installs
            or model.launch.weights != self.current.model.launch.weights
        ):
            yield "It needs another install."
        others = {one.spec.name: one.saved.placement for one in self._before.models if one.spec.name != self.name}
        if any(one.saved.placement != others[one.spec.name] for one in plan.models if one.spec.name in others):
            yield "It takes the room of another model."
        for flag in new.options.flags:
            if flag not in now.options.flags and not self.engine.knows_flag(new.options.variant, flag.name):
                yield f"This release has no `{flag.name}`."

    @cached_property
    def port(self) -> int:
        taken = {*self.host.ports, *(one.launch.port for one in self._before.models)}
        return next(port for port in _PORTS if port not in taken)

    def argv(self, model: PlannedModel) -> list[str]:
        return command_line(model.placement, replace(model.launch, address="127.0.0.1", port=self.port, on_demand=None))
