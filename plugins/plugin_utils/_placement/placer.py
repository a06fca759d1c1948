"""From specs to placements: every check that needs the cards, and the search."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ...module_utils._contract.digest import digest
from ...module_utils._contract.state import SavedModel, SavedPlacement
from .._config.options import engine_options
from .._config.settings import Settings
from .._engines import ENGINES
from .._engines.base.layout import Placement
from .._engines.base.options import EngineOptions
from .._model.model import Model, unread_model
from .._types.cards import Card
from .._types.host import Host
from .._types.problems import BadInput, Findings, Problem, Refusal, error, gib, listed, warning
from .._types.spec import CARD_LIMIT, CardChoice, ModelSpec
from .._types.spec_digest import spec_digest
from .advice import review
from .capacity import (
    Capacity,
    Space,
    book_all,
    booked,
    booked_in_turns,
    free_bytes,
    is_overbooked,
    open_capacity,
    seen_by,
)
from .driver_checks import driver_fault
from .eligible import RESERVED, Eligible, HardwareFault, eligible_cards, named_cards
from .idle_cards import share_out_with_idle_cards
from .near_misses import find_around_near_misses, is_near_miss
from .outlook import outlook
from .reasons import cautions, neighbours, reasons, rivals
from .request import PlacementRequest
from .shares import share_out
from .shortage import closest_placement, explain
from .variants import named_variant, runs_on_cpu, variants_for

_NEAR_MISS = "It lacks {} by the estimate, which can be that far too high, so its start will decide."


@dataclass(frozen=True)
class PlacedModel:
    placement: Placement
    sizing: str
    uuid_by_index: dict[str, str]
    after: list[str]
    reasons: list[str]
    is_unedited: bool  # in all that decides its size


@dataclass
class HostPlacement:
    placed: dict[str, PlacedModel] = field(default_factory=dict)
    down: list[ModelSpec] = field(default_factory=list)  # not placed, and no error: their units stay as they are
    reserved: frozenset[Card] = frozenset()
    reserved_by_index: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    blocked: set[str] = field(default_factory=set)  # placed, though a stranger holds some of their memory
    postponed: dict[str, ModelSpec] = field(default_factory=dict)  # of `down`, those whose edits wait for a stranger


class Placer:
    def __init__(
        self,
        settings: Settings,
        host: Host,
        models: Mapping[str, Model | Refusal],
        saved: Mapping[str, SavedModel],
        avoided: Mapping[str, Collection[str]],
    ):
        self._avoided = avoided
        self._settings, self._host, self._models, self._saved = settings, host, models, saved
        self._sizings: dict[str, str] = {}
        self._findings: dict[str, Findings] = {}
        self._driver_fault, self._driver_matters = driver_fault(host), False
        saved_reserved = {} if RESERVED in settings.refresh else host.state.reserved_by_index
        reserved, uuid_by_index, problems = named_cards(settings.reserved_gpus, saved_reserved, host, RESERVED)
        self._result = HostPlacement(
            reserved=reserved, reserved_by_index=uuid_by_index, problems=[] if self._driver_fault else problems
        )

    def place_all(
        self,
        undisturbed: Collection[str],
        held_back: Collection[str],
        pinned: Collection[str],
        postponed: Collection[str],
    ) -> HostPlacement:
        """The models in `pinned` keep what they have, whatever is free, unless an edit has changed their size."""
        result, host = self._result, self._host
        if len(host.cards) > CARD_LIMIT:
            result.problems.append(
                error(None, "host", f"The host has {len(host.cards)} cards. The limit is {CARD_LIMIT}.")
            )
            return result
        specs = [spec for spec in self._settings.present_models if spec.name not in held_back]
        result.down += [spec for spec in self._settings.present_models if spec.name in held_back]
        requests = [request for spec in specs if (request := self._request_of(spec))]
        if self._driver_fault:
            result.problems.append((error if self._driver_matters else warning)(None, "driver", self._driver_fault))

        set_aside: Counter[str] = Counter()
        for spec in result.down:
            placement = self._saved[spec.name].placement
            set_aside.update(placement.claims if placement and spec.state == "started" else {})
        result.postponed = {request.spec.name: request.spec for request in requests if request.spec.name in postponed}
        result.down += [spec for spec in specs if spec.name in result.postponed]
        waiting = [host.deployed[name] for name in result.postponed if host.deployed[name].started]
        for model in waiting:
            set_aside.update({} if model.on_demand else model.claims)
        started = [request for request in requests if request.spec.serves and request.spec.name not in postponed]
        fixed = {request: request.anchor for request in started if request.anchor and request.spec.name in pinned}
        running = {*undisturbed} - {request.spec.name for request in fixed}
        capacity = open_capacity((*host.cards, host.cpu), started, set_aside, running)
        for model in waiting:
            capacity = booked_in_turns(capacity, model.claims if model.on_demand else {})
        self._place([request for request in started if request not in fixed], book_all(capacity, fixed), fixed)
        for request in requests:
            if request.spec.state == "stopped":  # it holds no memory, so it is planned as if alone on idle cards
                idle = {card: Space(card.total, card.total, 0, 0) for card in (*host.cards, host.cpu)}
                self._place([request], idle, {})
        for spec in specs:
            if spec.serves:
                result.problems += self._findings[spec.name].warnings
            elif spec in result.down:  # of a stopped model, only why it is left out
                result.problems += self._findings[spec.name].warnings[-1:]
        return result

    def _refuse(self, spec: ModelSpec, refusal: Refusal) -> None:
        """A stopped model, or one whose check is ignored, is left as it is, and the run goes on."""
        if refusal.check == "input" or (spec.serves and refusal.check not in spec.ignore):
            self._result.problems.append(error(spec.name, refusal.check, refusal.message, refusal.lack))
        else:
            self._leave_down(spec, refusal)

    def _leave_down(self, spec: ModelSpec, refusal: Refusal) -> None:
        outcome = "Its unit stays as it is." if self._host.our_unit(spec.name) else "It gets no unit."
        self._findings[spec.name].warn(refusal.check, f"{refusal.message} {outcome}")
        self._result.down += [] if spec in self._result.down else [spec]

    def _request_of(self, spec: ModelSpec) -> PlacementRequest | None:
        findings = self._findings[spec.name] = Findings(spec.name, spec.ignore)
        saved, model = self._saved[spec.name], self._models[spec.name]
        if isinstance(model, Refusal) and "weights" in spec.ignore and isinstance(spec.model, str):
            findings.warn(model.check, model.message)
            model = unread_model(spec.model)
        elif isinstance(model, Refusal):
            self._refuse(spec, model)
        try:
            eligible = self._eligible(spec, saved, findings)
            if eligible is None or isinstance(model, Refusal):
                return None
            return self._request(spec, model, eligible, saved.placement)
        except HardwareFault as fault:
            if self._is_deployed(spec):
                self._leave_down(spec, fault)
            else:
                self._refuse(spec, fault)
        except Refusal as refusal:
            self._refuse(spec, refusal)
        return None

    def _request(
        self, spec: ModelSpec, model: Model, eligible: Eligible, saved: SavedPlacement | None
    ) -> PlacementRequest:
        variants = variants_for(spec, model, eligible.cards, self._settings.engines, self._host)
        choices = [engine_options(spec, variant) for variant in variants]
        if spec.spans:
            _check_can_span(choices[0])
        sizing = {key: value for key, value in choices[0].sizing().items() if value is not None}
        self._sizings[spec.name] = digest(model.identity, sizing)
        same_size = bool(saved and (saved.sizing == self._sizings[spec.name] or _may_be_same(choices[0], saved)))
        other_weights = bool(saved) and not _loads(self._saved[spec.name], model)
        same_size &= not other_weights
        # A driver upgrade changes no engine that still fits. On the CPU an edit does not either, as that takes a build.
        kept = saved.variant if saved and (same_size or all(card.is_cpu for card in eligible.cards)) else None
        choices.sort(key=lambda options: options.variant.name != kept)
        unit = self._host.listener(spec.name)
        # One that comes back from `stopped` must not crowd out those that ran meanwhile.
        unedited = same_size and (spec.state == "stopped" or bool(unit and unit.enabled))
        return PlacementRequest(
            choices,
            model,
            eligible,
            self._host,
            saved,
            unedited=unedited,
            other_weights=other_weights,
            deployed_variant=kept,
        )

    def _is_deployed(self, spec: ModelSpec) -> bool:
        saved = self._saved[spec.name]
        return (saved.is_rebuilt or saved.spec == spec_digest(spec)) and self._host.our_unit(spec.name) is not None

    def _eligible(self, spec: ModelSpec, saved: SavedModel, findings: Findings) -> Eligible | None:
        named_variant(spec, self._settings.engines)  # a wrong name is told before what follows from it
        host, on_cpu = self._host, runs_on_cpu(spec, self._settings.engines)
        if self._driver_fault and not on_cpu:
            if spec.serves and "driver" not in spec.ignore:
                self._driver_matters = True
            else:
                self._leave_down(spec, Refusal("driver", self._driver_fault))
            return None
        if spec.hosts and spec.hosts.count(host.name) != 1:
            raise BadInput(
                f"`hosts` must name {host.name} once, as the inventory does. Give the entry only to its hosts."
            )
        uuid_by_index = _rebuilt_indices(spec, saved) if saved.is_rebuilt else saved.uuid_by_index
        if (
            saved.placement
            and not uuid_by_index
            and not on_cpu
            and (spec.gpus.kind == "any" or self._is_deployed(spec))
        ):
            _check_still_there(spec, list(saved.placement.claims), host.cards)
        if host.machine.fabric_manager not in (None, "active") and not on_cpu and spec.serves:
            message = (
                "The host has an NVSwitch, and CUDA fails there without the fabric manager, which is not running. "
                "Install the nvidia-fabricmanager package of the driver's version, and start its service."
            )
            if self._is_deployed(spec) and "host" not in spec.ignore:
                raise HardwareFault(message, "host")
            findings.refuse("host", message)
        chosen = replace(spec, gpus=CardChoice("cpu")) if on_cpu else spec
        found = eligible_cards(chosen, uuid_by_index, self._result.reserved, host, findings)
        others = tuple(card for card in found.cards if card.uuid not in self._avoided.get(spec.name, ()))
        return found if found.exact or len(others) < (spec.gpu_count or 1) else replace(found, cards=others)

    def _place(
        self, requests: list[PlacementRequest], empty: Capacity, fixed: Mapping[PlacementRequest, Placement]
    ) -> None:
        """The `fixed` ones are already booked in `empty`."""
        found, near = find_around_near_misses(requests, empty, self._host)
        share = share_out_with_idle_cards if len(found) + len(near) == len(requests) else share_out
        placements = share(found, book_all(empty, near))[0]
        capacity = book_all(empty, placements)
        # A shortage is told against what is left once the others have shrunk, since they would.
        smallest = _smallest(placements) if len(placements) < len(requests) else {}
        tight = book_all(empty, smallest)
        for request in [request for request in requests if request not in placements]:
            try:
                seen = seen_by(request, tight)
                placement = closest_placement(request, seen)
                shortage = explain(request, placement, seen, {**fixed, **smallest})
                findings, left = self._findings[request.spec.name], free_bytes(seen, placement.cards)
                # A guess at the cache refuses nothing.
                is_guess = placement.layout.shape.unknown and placement.layout.least(1, left).within(left)
                is_tight = is_near_miss(placement, seen)
                if is_guess:
                    findings.warn(shortage.check, shortage.message)
                elif is_tight:
                    findings.warn(shortage.check, f"{_NEAR_MISS.format(gib(shortage.lack or 0))} {shortage.message}")
                else:
                    findings.refuse(shortage.check, shortage.message, shortage.lack)
            except Refusal as refusal:
                self._refuse(request.spec, refusal)
            else:
                if is_guess or is_tight:  # its room was judged with its neighbours at their smallest
                    placements |= {other: one for other, one in smallest.items() if {*one.cards} & {*placement.cards}}
                    capacity = book_all(empty, placements)
                left = free_bytes(seen_by(request, capacity), placement.cards, placement.fit.margin)
                fit = replace(placement.layout.forced(placement.fit, left), is_tight=is_tight)
                placements[request] = replace(placement, fit=fit)
                capacity = booked(capacity, placements[request])
                tight = booked(tight, placements[request]) if is_tight else tight
        self._result.blocked |= {request.spec.name for request, one in fixed.items() if is_overbooked(one, capacity)}
        placements |= fixed
        for request, placement in placements.items():
            self._accept(request, placement, neighbours(request, placements), rivals(request, placements, capacity))

    def _accept(
        self, request: PlacementRequest, placement: Placement, sharers: list[ModelSpec], takes_turns_with: list[str]
    ) -> None:
        spec = next(spec for spec in self._settings.models if spec.name == request.spec.name)
        findings = self._findings[spec.name]
        findings.warnings += request.warnings[placement.layout]
        placement = replace(placement, layout=placement.layout.as_tuned(placement.fit))
        try:
            cautions(request, placement, findings)
            review(placement.layout.setup, findings)
        except Refusal as refusal:
            self._refuse(spec, refusal)
        if spec not in self._result.down:
            earlier = [other.name for other in sharers if other.state == "started"] + self._postponed_on(placement)
            after = sorted(name for name in earlier if name < spec.name and spec.state == "started")
            why = list(reasons(request, placement, [other.name for other in sharers], takes_turns_with))
            why += [] if sharers else outlook(request, placement)
            self._result.placed[spec.name] = PlacedModel(
                placement, self._sizings[spec.name], request.eligible.uuid_by_index, after, why, bool(request.anchor)
            )

    def _postponed_on(self, placement: Placement) -> list[str]:
        """They stay as they are, so their neighbours' units still start after them."""
        uuids = {card.uuid for card in placement.cards if not card.is_cpu}
        deployed = {name: self._host.deployed[name] for name in self._result.postponed}
        return [name for name, one in deployed.items() if one.started and not one.on_demand and uuids & {*one.claims}]


def _rebuilt_indices(spec: ModelSpec, saved: SavedModel) -> dict[str, str]:
    by_index = any(selector.kind == "index" for selector in spec.gpus.selectors)
    noted = saved.info.index_by_uuid if saved.info and by_index else None
    return {index: uuid for uuid, index in (noted or {}).items()}


def _loads(saved: SavedModel, model: Model) -> bool:
    """Whether its unit loads these very weights. The GGUFs of a repository all have the identity of its commit."""
    paths = saved.info.weights if saved.info else []
    is_same_file = not model.entry or any(path.endswith(f"/{model.entry}") for path in paths)
    return model.fingerprint in saved.unit and is_same_file


def _may_be_same(options: EngineOptions, saved: SavedPlacement) -> bool:
    """A placement that was rebuilt from a unit has no digest. It stays unless the inventory contradicts it."""
    spec = options.spec
    same_budget = not spec.memory or math.isclose(spec.memory, saved.budget, rel_tol=0.002)
    agrees = spec.context in (None, saved.context) and options.share in (None, saved.share) and same_budget
    return not saved.sizing and bool(saved.context) and agrees


def _check_can_span(options: EngineOptions) -> None:
    engine = ENGINES[options.variant.engine]
    if not engine.spans_hosts:
        able = listed((other.title for other in ENGINES.values() if other.spans_hosts), "or")
        raise Refusal("engine", f"Only {able} runs a model on several `hosts`. Use safetensors, or take the key out.")
    engine.check_spanning(options)


def _check_still_there(spec: ModelSpec, uuids: list[str], cards: tuple[Card, ...]) -> None:
    """A model never lands on another card by itself."""
    working = {"cpu", *(card.uuid for card in cards if not card.fault)}
    if gone := [uuid for uuid in uuids if uuid not in working]:
        fix = (
            "Name another in `gpus`"
            if spec.gpus.kind == "exactly"
            else f"To move it, run with `-e llm_refresh={spec.name}`"
        )
        raise HardwareFault(f"Its card {gone[0]} is gone, lost or in MIG mode. {fix}.")


def _smallest(placements: Mapping[PlacementRequest, Placement]) -> dict[PlacementRequest, Placement]:
    shrunk = {d: s.layout.shrunk(s.fit, min(d.goals(s.layout)[-1], s.fit.context)) for d, s in placements.items()}
    return {request: replace(placement, fit=shrunk[request]) for request, placement in placements.items()}
