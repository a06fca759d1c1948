"""Once every model has the least it needs, the rest of each card is shared out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from .demand import Demand, Seat
from .ledger import Ledger, book_all, easy_rooms
from .offers import Offer


def share_out(offers: Mapping[Demand, Offer], empty: Ledger) -> tuple[dict[Demand, Seat], Ledger]:
    seats = {demand: replace(offer.seat, fit=offer.kept or offer.seat.fit) for demand, offer in offers.items()}
    growing = [demand for demand, offer in offers.items() if not offer.kept]
    ledger = book_all(empty, seats)

    # Deployed models give way only where a card is short, and the one with most to give goes first.
    def to_give(demand: Demand) -> int:
        return sum(seats[demand].fit.claims) - sum(offers[demand].seat.fit.claims)

    for demand in sorted(seats, key=lambda demand: (-to_give(demand), demand.wish.name)):
        if to_give(demand) and min(easy_rooms(ledger, seats[demand].cards)) < 0:
            seats[demand] = offers[demand].seat
            growing.append(demand)
            ledger = book_all(empty, seats)

    spare = {card: easy_rooms(ledger, (card,))[0] for card in ledger}
    spare |= {card: spare[card] - card.total // 2 for card in spare if card.is_cpu}  # RAM has other uses
    waiting = Counter(card for demand in growing for card in seats[demand].cards)
    for demand in sorted(growing, key=lambda demand: _appetite(demand, seats[demand])):
        cards, least = seats[demand].cards, seats[demand].fit
        limits = [claim + max(spare[card], 0) // waiting[card] for card, claim in zip(cards, least.claims, strict=True)]
        fit = seats[demand].layout.most(least, limits)
        seats[demand] = replace(seats[demand], fit=fit)
        for card, before, after in zip(cards, least.claims, fit.claims, strict=True):
            spare[card] -= after - before
            waiting[card] -= 1
    return seats, book_all(empty, seats)


def _appetite(demand: Demand, seat: Seat) -> tuple[object, ...]:
    """Those that leave some of their share go first, so that the others get it."""
    request = seat.layout.request
    bounded = demand.splits_freely or request.share or request.wish.memory
    return not bounded, not request.wish.context, -len(seat.cards), demand.wish.name
