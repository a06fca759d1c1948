"""What is left of each card as models take their seats."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .._hosts.cards import Card
from .._memory.layout import Fit
from .demand import Demand, Group, Seat


class Space(NamedTuple):
    firm: int  # if every deployed model shrank as far as it can
    easy: int  # if they all keep what they have
    margin: int
    tenants: int


Ledger = Mapping[Card, Space]


def open_ledger(
    cards: Iterable[Card], demands: Sequence[Demand], set_aside: Mapping[str, int], undisturbed: Collection[str]
) -> Ledger:
    """A neighbour that comes and goes must restart nothing, so a card always has room for what goes on running."""
    ledger = {}
    for card in cards:
        anchors = [(d, d.anchor) for d in demands if d.anchor and card in d.anchor.cards]
        running = [seat for d, seat in anchors if d.wish.name in undisturbed]
        available, settled = card.available - set_aside.get(card.uuid, 0), [seat for _, seat in anchors]
        if _claimed(card, settled) > available:
            settled = running
        margin = max((seat.fit.margin for seat in settled), default=0)
        room = max(available, _claimed(card, settled) + margin)
        ledger[card] = Space(room, room, 0, bool(card.taken) + (card.uuid in set_aside))
    return ledger


def _claimed(card: Card, seats: Iterable[Seat]) -> int:
    return sum(seat.fit.claims[seat.cards.index(card)] for seat in seats)


def rooms(ledger: Ledger, cards: Group, margin: int = 0) -> list[int]:
    return [ledger[card].firm - max(ledger[card].margin, margin) for card in cards]


def easy_rooms(ledger: Ledger, cards: Group, margin: int = 0) -> list[int]:
    return [ledger[card].easy - max(ledger[card].margin, margin) for card in cards]


def booked(ledger: Ledger, cards: Group, fit: Fit, kept: Fit | None = None) -> Ledger:
    """`kept` is what a deployed model has now, where `fit` is the least that it could do with."""
    after = dict(ledger)
    for card, firm, easy in zip(cards, fit.claims, (kept or fit).claims, strict=True):
        space = ledger[card]
        after[card] = Space(space.firm - firm, space.easy - easy, max(space.margin, fit.margin), space.tenants + 1)
    return after


def book_all(ledger: Ledger, seats: Mapping[Demand, Seat]) -> Ledger:
    for seat in seats.values():
        ledger = booked(ledger, seat.cards, seat.fit)
    return ledger
