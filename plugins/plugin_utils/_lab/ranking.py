"""The order in which hosts are asked to take a model.

It rests on an estimate, made once for each kind of card, since a whole plan for each host would take too long.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from .._config.options import engine_options
from .._engines.base.layout import Layout, Placement
from .._model.model import Model
from .._placement.eligible import Eligible
from .._placement.request import AIM, PlacementRequest
from .._placement.speed import speed_of
from .._placement.variants import runs_on_cpu, variants_for
from .._planner.locate import Locator, locate_models, store_folder
from .._planner.plan import Plan
from .._types.cards import Card
from .._types.problems import GIB, Refusal
from .._types.spec import HubId, ModelSpec
from .member import Member
from .wanted import Wanted

_SIZE_STEP = 8 * GIB  # cards that differ by less count as equally large
_FURTHER_CARD = 2  # in those steps, since a model is slower and more fragile on several


class Ease(IntEnum):
    ROOMY = 0  # beside all that its neighbours would like to have
    SHARING = 1  # beside what they need
    SHRINKING = 2  # if deployed ones restart with less
    SHORT = 3  # and then only with a short context
    UNLIKELY = 4  # it may still fit on unlike cards, or partly in RAM


class Rank(NamedTuple):
    """Of a host for a model. The lowest is asked first."""

    is_unlikely: bool
    has_fault: bool
    for_want_of_cards: bool  # it would run on the CPU
    ease: Ease
    lack: float
    is_unsure: bool
    size: int
    must_fetch: bool
    neighbours: int
    slowness: int
    is_new: bool
    host: str


class _Fit(NamedTuple):
    ease: Ease
    lack: float
    is_unsure: bool = False  # of its types or kernels on these cards
    cards: int = 0
    size: int = 0  # of its cards together
    neighbours: int = 0
    speed: int = 0


class _Need(NamedTuple):
    """Of each of so many like cards."""

    cards: int
    aim: int
    floor: int
    is_unsure: bool
    speed: int


class _Room(NamedTuple):
    """On a host's like cards, for each ease up to SHRINKING, the emptiest first."""

    card: Card
    kind: tuple[object, ...]
    free: tuple[list[int], ...]
    tenants: list[int]  # the fewest first


class Ranking:
    def __init__(self) -> None:
        self._needs: dict[tuple[object, ...], _Needs] = {}
        self._rooms: dict[tuple[int, bool], list[_Room]] = {}
        self._models: dict[tuple[object, ...], Model | Refusal] = {}

    def rank(self, model: Wanted, member: Member, plan: Plan) -> Rank:
        """`plan` is the member's, with what it has so far."""
        spec, host = model.specs[member.name], member.surveyed.host
        as_asked = runs_on_cpu(spec, member.settings.engines)
        on_cpu = as_asked or (host.cpu_only and spec.gpus.kind == "any" and not spec.gpu_count)
        files, has_weights = _whereabouts(spec, member)
        fits = [_Fit(Ease.UNLIKELY, math.inf)]
        for room in self._rooms_of(member, plan, spec.on_demand):
            if room.card.is_cpu == on_cpu:
                key = model, id(spec), files, room.kind
                if key not in self._needs:
                    self._needs[key] = _Needs(spec, self._located(key[:3], model, member), room.card, member)
                fits += _fits(self._needs[key].up_to(len(room.tenants)), room)
        fit = min(fits, key=_as_the_host_chooses)
        return Rank(
            fit.ease == Ease.UNLIKELY,
            bool(member.fault or plan.errors),
            on_cpu and not as_asked,
            fit.ease,
            fit.lack,
            fit.is_unsure,
            fit.size,
            not has_weights,
            fit.neighbours,
            -fit.speed,
            not member.holds(model.name),
            member.name,
        )

    def _located(self, key: tuple[object, ...], model: Wanted, member: Member) -> Model | Refusal:
        if key not in self._models:
            surveyed, spec = member.surveyed, model.specs[member.name]
            locator = Locator(member.settings, surveyed.survey, surveyed.repositories, model.described)
            self._models[key] = locate_models([spec], member.host.state, locator)[spec.name]
        return self._models[key]

    def _rooms_of(self, member: Member, plan: Plan, on_demand: bool) -> list[_Room]:
        key = id(plan), on_demand  # the member keeps its plans alive
        if key not in self._rooms:
            self._rooms[key] = list(_rooms(member, plan, on_demand))
        return self._rooms[key]


def _whereabouts(spec: ModelSpec, member: Member) -> tuple[int | None, bool]:
    """What tells one host's files at a path from another's, and whether the weights are on the host."""
    survey = member.surveyed.survey
    if isinstance(spec.model, HubId):
        return None, bool(survey["stored"].get(store_folder(member.settings, spec.model)))
    found = survey["paths"][spec.model]
    return (None, False) if "error" in found else (sum(found["files"].values()), True)


class _Needs:
    """Of one model on cards like this one."""

    def __init__(self, spec: ModelSpec, model: Model | Refusal, card: Card, member: Member) -> None:
        self._spec, self._card, self._request = spec, card, None
        self.up_to, self._on = cache(self._up_to), cache(self._need_on)
        if isinstance(model, Model) and (spec.gpus.kind != "among" or any(map(card.matches, spec.gpus.selectors))):
            host = member.surveyed.host
            try:
                variants = variants_for(spec, model, [card], member.settings.engines, host)
                choices = [engine_options(spec, variant) for variant in variants]
            except Refusal:
                return
            self._request = PlacementRequest(choices, model, Eligible((card,), exact=False), host)

    def _up_to(self, most: int) -> list[_Need]:
        """For each number of cards, up to the first that holds it well."""
        if not (request := self._request):
            return []
        counts = (
            [self._spec.gpu_count] if self._spec.gpu_count else request.engine.card_counts(request.choices[0], most)
        )
        needs = []
        for need in filter(None, (self._on(count) for count in counts if count <= most)):
            needs.append(need)
            if need.aim <= self._card.total:
                break
        return needs

    def _need_on(self, count: int) -> _Need | None:
        assert self._request
        cards = (self._card,) * count
        if not isinstance(layout := self._request.layout(cards), Layout):
            return None
        goals = self._request.goals(layout)
        fits = [layout.least(goal, [self._card.total] * count) for goal in (goals[0], goals[-1])]
        aim, floor = (max(fit.claims) + fit.margin + self._card.total * fit.starved for fit in fits)
        speed = speed_of(Placement(cards, layout, fits[0]))
        return _Need(count, aim, floor, bool(layout.setup.warnings), speed.high if speed else 0)


def _fits(needs: Iterable[_Need], room: _Room) -> Iterator[_Fit]:
    for need in needs:
        spare, easy, firm = (free[need.cards - 1] for free in room.free)
        lacks = need.aim - spare, need.aim - easy, need.aim - firm, need.floor - firm
        ease = next((ease for ease, lack in zip(Ease, lacks, strict=False) if lack <= 0), Ease.UNLIKELY)
        size = need.cards * round(room.card.total / _SIZE_STEP) + _FURTHER_CARD * (need.cards - 1)
        size, neighbours = 0 if room.card.is_cpu else size, room.tenants[need.cards - 1]
        yield _Fit(ease, max(lacks[-1], 0), need.is_unsure, need.cards, size, neighbours, need.speed)


def _as_the_host_chooses(fit: _Fit) -> tuple[object, ...]:
    """It would rather share one card than take two, and takes the emptiest."""
    return max(fit.ease, Ease.SHARING), fit.lack, fit.cards, fit.is_unsure, fit.neighbours, -fit.size


def _rooms(member: Member, plan: Plan, on_demand: bool) -> Iterator[_Room]:
    host, kinds = member.surveyed.host, dict[tuple[object, ...], list[Card]]()
    software = host.driver.version, host.machine.glibc, tuple(variant.name for variant in member.settings.engines)
    for card in (*host.cards, host.cpu):
        if not card.fault and card.uuid not in plan.reserved:
            kinds.setdefault((card.name, card.capability, round(card.total, -9), *software), []).append(card)
    for kind, cards in kinds.items():
        free = [_free_on(card, member, plan, on_demand) for card in cards]
        tenants = sorted(bool(card.taken) + sum(card in one.placement.cards for one in plan.models) for card in cards)
        each = tuple(sorted(column, reverse=True) for column in zip(*free, strict=True))
        yield _Room(replace(cards[0], available=cards[0].total), kind, each, tenants)


def _free_on(card: Card, member: Member, plan: Plan, on_demand: bool) -> tuple[int, int, int]:
    spare = easy = firm = card.available - sum(
        member.host.deployed[name].claims.get(card.uuid, 0) for name in plan.leaving
    )
    turns = [(0, 0)]
    for model in plan.models:
        placement = model.placement
        if card in placement.cards and model.spec.serves:
            shrunk = placement.layout.shrunk(placement.fit, model.spec.context or min(AIM, placement.fit.context))
            claim, least = placement.claim_on(card), shrunk.claims[placement.cards.index(card)]
            kept, spare = claim if member.is_deployed(model.spec.name) else least, spare - claim
            if model.spec.on_demand:
                turns.append((kept, least))
            else:
                easy, firm = easy - kept, firm - least
    kept, least = (0, 0) if on_demand else max(turns)  # on-demand models can take turns
    return spare, easy - kept, firm - least
