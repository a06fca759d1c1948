"""What is left of each card as models take their placements."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .._core.cards import Card
from .._core.layout import Fit, Group, Placement
from .request import PlacementRequest


class Space(NamedTuple):
    firm: int  # if every deployed model shrank as far as it can
    easy: int  # if they all keep what they have
    margin: int
    tenants: int


Capacity = Mapping[Card, Space]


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


def _claimed(card: Card, placements: Iterable[Placement]) -> int:
    return sum(placement.fit.claims[placement.cards.index(card)] for placement in placements)


def free_bytes(capacity: Capacity, cards: Group, margin: int = 0) -> list[int]:
    return [capacity[card].firm - max(capacity[card].margin, margin) for card in cards]


def unclaimed_bytes(capacity: Capacity, cards: Group, margin: int = 0) -> list[int]:
    return [capacity[card].easy - max(capacity[card].margin, margin) for card in cards]


def booked(capacity: Capacity, cards: Group, fit: Fit, kept: Fit | None = None) -> Capacity:
    """`kept` is what a deployed model has now, where `fit` is the least that it could do with."""
    after = dict(capacity)
    for card, firm, easy in zip(cards, fit.claims, (kept or fit).claims, strict=True):
        space = capacity[card]
        after[card] = Space(space.firm - firm, space.easy - easy, max(space.margin, fit.margin), space.tenants + 1)
    return after


def book_all(capacity: Capacity, placements: Mapping[PlacementRequest, Placement]) -> Capacity:
    for placement in placements.values():
        capacity = booked(capacity, placement.cards, placement.fit)
    return capacity
