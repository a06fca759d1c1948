"""New replicas get the same weights as the deployed ones, and `:auto` is chosen with the whole lab in view."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...module_utils._models.source import ModelError
from .._planner.locate import revision_label
from .._planner.quantizations import as_chosen_before, choose_quantizations
from .._planner.repositories import Described, Repositories, label
from .._types.spec import HubId, ModelSpec
from .holdings import Lab
from .search import Outcome, Search
from .wanted import Wanted

Place = Callable[[Sequence[Wanted]], tuple[Search, Outcome]]


def like_deployed(model: Wanted, lab: Lab, repositories: Repositories) -> Wanted:
    records = [member.host.state.models[model.name] for member in lab.members.values() if member.holds(model.name)]
    saved = next((one for one in records if one.commit and one.revision == revision_label(model.spec)), None)
    if not saved or model.name in lab.refresh:
        return model
    spec = as_chosen_before(model.spec, saved)
    model = model.quantized(spec) if spec.chosen else model
    if isinstance(spec.model, HubId) and saved.commit and not spec.is_auto:
        with contextlib.suppress(ModelError):  # the host's own plan reports it
            described = {label(spec.model, spec.revision): repositories.describe(spec.model, saved.commit)}
            return replace(model, described=described)
    return model


def with_quantizations(replicas: Sequence[Wanted], repositories: Repositories, place: Place) -> list[Wanted]:
    undecided = {model.name: model for model in replicas if model.spec.is_auto}
    made: dict[ModelSpec, Wanted] = {}  # the members remember their plans by these

    def with_choices(specs: Sequence[ModelSpec], guesses: Mapping[str, Described]) -> list[Wanted]:
        for spec in specs:
            if spec.chosen and spec not in made:
                own = {key: guess for key, guess in guesses.items() if key.startswith(f"{spec.model}@")}
                made[spec] = replace(undecided[spec.name].quantized(spec), described=own)
        chosen = {spec.name: made[spec] for spec in specs if spec.chosen}
        return [chosen.get(model.name, model) for model in replicas]

    def cost(specs: Sequence[ModelSpec], guesses: Mapping[str, Described]) -> tuple[int, ...] | None:
        search, outcome = place(with_choices(specs, guesses))
        if {model.name for model in outcome.unplaced} & {spec.name for spec in specs}:
            return None
        strains = [search.plan(host, outcome.added.get(host, frozenset())).strain for host in search.members]
        members = [(search.members[host], len(models)) for host, models in outcome.added.items()]
        last_resorts = sum(count for member, count in members if member.fault or member.host.cpu_only)
        return len(outcome.unplaced), last_resorts, *map(sum, zip(*strains, strict=True))

    return with_choices(choose_quantizations([model.spec for model in undecided.values()], repositories, cost), {})
