"""The placements that one model could take next, cheapest first."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from .._engines.base.layout import Fit, Group, Layout, Placement
from .._types.cards import Card
from .._types.host import Host
from .._types.problems import GIB
from .capacity import Capacity, Space, free_bytes, how_many_fit, seen_by, unclaimed_bytes
from .groups import Groups
from .request import PlacementRequest

# The order of preference. Each cost outweighs a model's sum of those above it.
LATER_VARIANT = 1
NEIGHBOUR = 10**2
UNSURE_TYPES = 10**4
SLOWER_LINK = 10**5
UNLIKE_CARDS = 10**6
TAKING_TURNS = 5 * 10**6  # an on-demand model that adds none to those which can be loaded together
CARD = 10**7
PIPELINE = 10**9
LEAVING = 10**10  # an edited model's former cards
SPILLING = 5 * 10**10  # weights into RAM
SHORT_CONTEXT = 10**11
SHRINKING = 10**12  # a deployed model
MOVING = 10**14  # a deployed model

_WORTH_A_CARD = 4 * GIB  # of room for experts, since each card takes buffers too


class Candidate(NamedTuple):
    cost: int
    placement: Placement
    kept: Fit | None = None  # what a deployed model has on this placement now


class Candidates:
    def __init__(self, host: Host, requests: Sequence[PlacementRequest]) -> None:
        self.work = 0  # groups looked at
        self._groups = Groups(host)
        self._levels = cache(_levels)
        names = Counter(name for request in requests for name in request.spec.names)
        # Replicas are there to use more cards.
        self._packed = {one for one in requests if one.is_small and all(names[name] == 1 for name in one.spec.names)}
        self._spoken_for = {
            card for d in requests for card in (d.eligible.cards if d.eligible.exact else d.former_cards)
        }

    def to(self, request: PlacementRequest, capacity: Capacity, *, may_move: bool, pack: bool) -> Iterator[Candidate]:
        """`pack` takes the fullest cards that fit, which finds room where spreading out does not."""
        capacity = seen_by(request, capacity)
        if request.anchor:
            yield from self._stay(request, request.anchor, capacity)
            if not may_move:
                return
        shrinking: list[Candidate] = []
        least = request.engine.least_claim
        spacious = [
            card
            for card in request.eligible.cards
            if capacity[card].firm - capacity[card].margin >= least or card.is_cpu
        ]
        levels = [(cost, count) for cost, count in self._levels(request) if count <= len(spacious)]
        spilling: list[Candidate] = []
        for goal in (0, 1):
            if goal:
                spilling = list(self._spilling(request, spacious, capacity))
                yield from (candidate for candidate in spilling if candidate.cost < SHORT_CONTEXT)
            for base, count in _steps(request, levels):
                groups = (
                    self._worth_trying(request, spacious, count, goal, capacity) if count else [request.former_cards]
                )
                base += SHORT_CONTEXT * goal + (SHRINKING if request.anchor and not count else 0)
                candidates = [
                    candidate
                    for cards in groups
                    if (candidate := self._candidate(request, cards, goal, base, capacity))
                ]
                candidates.sort(key=lambda one: _rank(one, base, capacity, pack, joins=request in self._packed))
                yield from (candidate for candidate in candidates if candidate.cost - base < SHRINKING)
                shrinking += [candidate for candidate in candidates if candidate.cost - base >= SHRINKING]
        spilling = [candidate for candidate in spilling if candidate.cost >= SHORT_CONTEXT]
        yield from heapq.merge(shrinking, spilling, key=lambda candidate: candidate.cost)

    def _spilling(self, request: PlacementRequest, cards: list[Card], capacity: Capacity) -> Iterator[Candidate]:
        """On as many cards as help: those without a model if they will do, and else on all that have room."""
        if not any(isinstance(one := request.layout((card,)), Layout) and one.may_spill for card in cards):
            return
        roomy = [card for card in cards if unclaimed_bytes(capacity, (card,))[0] >= _WORTH_A_CARD]
        pools = [[card for card in roomy if not capacity[card].models], roomy, cards]
        groups = [request.former_cards] if request.former_cards else []
        for pool in pools:
            emptiest = sorted(pool, key=lambda card: -capacity[card].easy)
            groups += [self._groups.in_order(emptiest[:count]) for count in request.counts[::-1] if count <= len(pool)]
        for goal, rooms in itertools.product((0, -1), (unclaimed_bytes, free_bytes)):
            for group in dict.fromkeys(groups):
                self.work += len(group)
                if isinstance(layout := request.layout(group), Layout) and layout.may_spill:
                    free = rooms(capacity, group)
                    if (fit := layout.spilled(request.goals(layout)[goal], free)).within(free):
                        cost = SPILLING + SHORT_CONTEXT * bool(goal) + SHRINKING * (rooms is free_bytes)
                        yield Candidate(cost, Placement(group, layout, fit))
                        return

    def _stay(self, request: PlacementRequest, anchor: Placement, capacity: Capacity) -> Iterator[Candidate]:
        cards, layout, kept = anchor.cards, anchor.layout, anchor.fit
        squeezed = not kept.claims_at_most(unclaimed_bytes(capacity, cards, kept.margin))
        for step, goal in enumerate(request.goals(layout)):
            least = layout.shrunk(kept, min(goal, kept.context))
            least = least if least.claims_at_most(kept.claims) else kept
            if least.claims_at_most(free_bytes(capacity, cards, least.margin)):
                yield Candidate(SHRINKING * squeezed + SHORT_CONTEXT * step, Placement(cards, layout, least), kept)

    def _candidate(
        self, request: PlacementRequest, cards: Group, goal: int, base: int, capacity: Capacity
    ) -> Candidate | None:
        self.work += len(cards)
        layout = request.layout(cards)
        if not isinstance(layout, Layout) or goal >= len(goals := request.goals(layout)):
            return None
        fit = layout.least(goals[goal], unclaimed_bytes(capacity, cards))
        company = sum(capacity[card].small for card in cards) if request in self._packed else 0
        cost = base + NEIGHBOUR * (sum(capacity[card].tenants for card in cards) - company)
        if not fit.within(unclaimed_bytes(capacity, cards, fit.margin)):
            fit, cost = layout.least(goals[goal], free_bytes(capacity, cards)), cost + SHRINKING
            if not fit.within(free_bytes(capacity, cards, fit.margin)):
                return None
        cost += LATER_VARIANT * [options.variant.name for options in request.choices].index(layout.options.variant.name)
        if request.spec.on_demand:
            cost += TAKING_TURNS * any(map(_takes_turns, (capacity[card] for card in cards), fit.claims))
        cost += UNSURE_TYPES * bool(layout.setup.warnings)
        if len(cards) > 1:
            cost += SLOWER_LINK * self._groups.worst_link(cards) + UNLIKE_CARDS * (len(set(map(kind_of, cards))) > 1)
        return Candidate(cost, Placement(cards, layout, fit))

    def _worth_trying(
        self, request: PlacementRequest, cards: list[Card], count: int, goal: int, capacity: Capacity
    ) -> list[Group]:
        if count == len(cards):
            return [tuple(cards)]
        if count == 1:  # of cards that nothing tells apart, one
            alike = {
                card if card in self._spoken_for else (kind_of(card), capacity[card]): card for card in reversed(cards)
            }
            return [(card,) for card in cards if card in alike.values()]
        able = self._able(request, cards, count, goal, capacity)
        pools = [list(able)]
        for sort_of in (kind_of, able.__getitem__):
            pools += [[card for card in able if sort_of(card) == sort] for sort in dict.fromkeys(map(sort_of, able))]
        pools += [[card for card in pool if not capacity[card].tenants] for pool in pools]
        groups = [group for pool in dict.fromkeys(map(tuple, pools)) for group in self._groups.of(pool, count)]
        for pool in pools:
            emptiest = sorted(pool, key=lambda card: -capacity[card].easy)[:count]
            groups += [self._groups.in_order(emptiest)] if len(emptiest) == count else []
        return list(dict.fromkeys(groups))

    def _able(
        self, request: PlacementRequest, cards: list[Card], count: int, goal: int, capacity: Capacity
    ) -> dict[Card, str]:
        """The cards that could be one of that many, each with its variant."""
        self.work += len(cards)
        able = {}
        for card in cards:
            layout = request.layout((card,) * count)
            if not isinstance(layout, Layout) or goal >= len(goals := request.goals(layout)):
                continue
            # An engine that splits freely can give a small card few layers.
            if request.splits_freely or layout.least(goals[goal], ()).claims[0] <= free_bytes(capacity, (card,))[0]:
                able[card] = layout.options.variant.name
        return able


def _levels(request: PlacementRequest) -> list[tuple[int, int]]:
    """The numbers of cards to try, each after its cost."""
    options, levels = request.choices[0], []
    for count in request.counts:
        piped = request.engine.needs_pipeline(options, request.model, count)
        levels.append((CARD * count + PIPELINE * piped, count))
    return sorted(levels)


def _steps(request: PlacementRequest, levels: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The levels, with a count of 0 for its former cards. Other weights leave those where fewer will do."""
    if not request.former_cards:
        return levels
    had = len(request.former_cards)
    staying = next(cost for cost, count in _levels(request) if count == had) if request.has_other_weights else 0
    leaving = MOVING if request.anchor else LEAVING
    others = [(cost if cost < staying and count < had else leaving + cost, count) for cost, count in levels]
    return sorted([(staying, 0), *others])


def _takes_turns(space: Space, claim: int) -> bool:
    room = space.easy - space.margin
    return how_many_fit([*space.turns, claim], room) == how_many_fit(space.turns, room)


def kind_of(card: Card) -> tuple[str, int]:
    return card.name, round(card.total, -9)  # like cards differ by a few MiB


def _rank(candidate: Candidate, base: int, capacity: Capacity, pack: bool, *, joins: bool) -> tuple[int, ...]:
    """A model that `joins` would rather be with small ones than alone."""
    alone = joins and not all(capacity[card].small for card in candidate.placement.cards)
    free = round(min(capacity[card].easy for card in candidate.placement.cards), -8)
    newness = min(card.capability or (0, 0) for card in candidate.placement.cards)[0]
    if pack:
        return (candidate.cost - base) // SHRINKING, free, candidate.cost
    return candidate.cost, alone, -free, -newness
