"""What is left of each card as models take their placements.

On-demand models can take turns, so of a card's only the largest counts against it.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .._engines.base.layout import Fit, Group, Placement
from .._types.cards import Card
from .._types.problems import GIB
from .request import SMALL, PlacementRequest


class Space(NamedTuple):
    firm: int  # if every deployed model shrank as far as it can
    easy: int  # if they all keep what they have
    margin: int
    tenants: int
    least_turn: int = 0  # what `firm` has set aside for on-demand models
    turns: tuple[int, ...] = ()  # their claims as `easy` counts them, smallest first
    models: int = 0  # the tenants that are ours
    small: int = 0  # and those of them that are small

    @property
    def room_for_turns(self) -> int:
        return self.easy + max(self.turns, default=0) - self.margin

    @property
    def at_once(self) -> int:
        """How many of its on-demand models can be loaded together, at best."""
        return how_many_fit(self.turns, self.room_for_turns)


Capacity = Mapping[Card, Space]


def is_idle(card: Card, space: Space) -> bool:
    return not space.models and space.firm >= card.total - room_for_a_desktop(card)


def room_for_a_desktop(card: Card) -> int:
    return min(2 * GIB, card.total // 10)


def how_many_fit(claims: Iterable[int], room: int) -> int:
    return sum(total <= room for total in itertools.accumulate(sorted(claims)))


def open_capacity(
    cards: Iterable[Card],
    requests: Sequence[PlacementRequest],
    set_aside: Mapping[str, int],
    undisturbed: Collection[str],
) -> Capacity:
    """A neighbour that comes and goes must restart nothing, so a card always has room for what goes on running."""
    capacity = {}
    for card in cards:
        anchors = [(d, d.anchor) for d in requests if d.anchor and card in d.anchor.cards]
        running = [placement for d, placement in anchors if d.spec.name in undisturbed]
        available, staying = card.available - set_aside.get(card.uuid, 0), [placement for _, placement in anchors]
        if _claimed(card, staying) > available:
            staying = running
        margin = max((placement.fit.margin for placement in staying), default=0)
        free = max(available, _claimed(card, staying) + margin)
        capacity[card] = Space(free, free, 0, bool(card.taken) + (card.uuid in set_aside))
    return capacity


def _claimed(card: Card, placements: Sequence[Placement]) -> int:
    always = sum(one.claim_on(card) for one in placements if not one.options.spec.on_demand)
    return always + max((one.claim_on(card) for one in placements if one.options.spec.on_demand), default=0)


def seen_by(request: PlacementRequest, capacity: Capacity) -> Capacity:
    """An on-demand model has to fit beside the always-on ones only."""
    if not request.spec.on_demand:
        return capacity
    return {
        card: space._replace(firm=space.firm + space.least_turn, easy=space.easy + max(space.turns, default=0))
        for card, space in capacity.items()
    }


def free_bytes(capacity: Capacity, cards: Group, margin: int = 0) -> list[int]:
    return [capacity[card].firm - max(capacity[card].margin, margin) for card in cards]


def unclaimed_bytes(capacity: Capacity, cards: Group, margin: int = 0) -> list[int]:
    return [capacity[card].easy - max(capacity[card].margin, margin) for card in cards]


def booked(capacity: Capacity, placement: Placement, kept: Fit | None = None) -> Capacity:
    """`kept` is what a deployed model has now, where the placement has the least that it could do with."""
    after, fit = dict(capacity), placement.fit
    for card, firm, easy in zip(placement.cards, fit.claims, (kept or fit).claims, strict=True):
        after[card] = _less(capacity[card], firm, easy, fit.margin, placement.options.spec.on_demand)
        if placement.layout.model.size <= SMALL:
            after[card] = after[card]._replace(small=after[card].small + 1)
    return after


def booked_in_turns(capacity: Capacity, claims: Mapping[str, int]) -> Capacity:
    """For an on-demand model of which only the claims are known, by UUID."""
    return {
        card: _less(space, claims[card.uuid], claims[card.uuid], 0, True) if card.uuid in claims else space
        for card, space in capacity.items()
    }


def _less(space: Space, firm: int, easy: int, margin: int, on_demand: bool) -> Space:
    least_turn, turns = space.least_turn, space.turns
    if on_demand:
        least_turn, turns = max(least_turn, firm), tuple(sorted((*turns, easy)))
        firm, easy = least_turn - space.least_turn, turns[-1] - max(space.turns, default=0)
    left = (space.firm - firm, space.easy - easy, max(space.margin, margin))
    return Space(*left, space.tenants + 1, least_turn, turns, space.models + 1, space.small)


def is_overbooked(placement: Placement, capacity: Capacity) -> bool:
    """Whether a booked model lacks memory even while no other on-demand model is loaded."""
    on_demand = placement.options.spec.on_demand
    return any(
        capacity[card].room_for_turns + capacity[card].margin < (placement.claim_on(card) if on_demand else 0)
        for card in placement.cards
    )


def book_all(capacity: Capacity, placements: Mapping[PlacementRequest, Placement]) -> Capacity:
    for placement in placements.values():
        capacity = booked(capacity, placement)
    return capacity
