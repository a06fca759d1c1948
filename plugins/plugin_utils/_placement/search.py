"""Seats for all of a host's models together: branch and bound over their offers.

Small hosts are searched completely. On large ones the search stops after a fixed amount of work, never of time,
so that the same input always gives the same plan.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .._hosts.host import Host
from .demand import Demand
from .ledger import Ledger, booked
from .offers import Offer, Offers

_REFUSING = 10**17
_REFUSING_DEPLOYED = 10**20  # so that the newcomer gets the blame
_WORK_TO_IMPROVE = 6_000
_WORK_TO_PLACE = 15_000


def find_seats(demands: Sequence[Demand], ledger: Ledger, host: Host) -> dict[Demand, Offer]:
    """Models for which there is no room are left out."""
    offers = Offers(host, demands)
    alone = {demand: next(offers.to(demand, ledger, may_move=True, pack=False), None) for demand in demands}
    wanted = {demand: offer for demand, offer in alone.items() if offer}
    order = sorted(wanted, key=lambda demand: _difficulty(demand, wanted[demand]))

    best: tuple[int, dict[Demand, Offer]] | None = None
    deployed = any(demand.anchor for demand in order)
    for may_move, pack in itertools.product((False, True)[: 1 + deployed], (False, True)):
        # Deployed models go first while they must stay, and once they may move, after those left without a seat.
        first = {demand for demand in order if (best and demand not in best[1] if may_move else demand.anchor)}
        queue = sorted(order, key=lambda demand: demand not in first or (may_move and demand.splits_freely and pack))
        found = _Search(offers, queue, [wanted[demand].cost for demand in queue], may_move, pack).run(ledger)
        best = found if best is None or found[0] < best[0] else best
        if len(best[1]) == len(order):
            break
    return best[1] if best else {}


def _difficulty(demand: Demand, alone: Offer) -> tuple[object, ...]:
    """The hardest to place go first. llama.cpp over several cards goes last, as it can use whatever is left."""
    seat = alone.seat
    adapts = demand.splits_freely and len(seat.cards) > 1
    choice = len(demand.eligible.cards) - len(seat.cards)
    return adapts, choice > 0, -len(seat.cards), choice, -max(seat.fit.claims), demand.wish.name


class _Search:
    def __init__(self, offers: Offers, queue: Sequence[Demand], least: list[int], may_move: bool, pack: bool) -> None:
        self._offers, self._queue, self._may_move, self._pack = offers, queue, may_move, pack
        self._least_for_rest = [*itertools.accumulate(reversed(least), initial=0)][::-1]
        self._best: tuple[int, dict[Demand, Offer]] | None = None
        self._taken: dict[Demand, Offer] = {}
        self._work_at_first = 0

    def run(self, ledger: Ledger) -> tuple[int, dict[Demand, Offer]]:
        self._descend(0, ledger, 0)
        assert self._best
        return self._best

    def _hopeless(self, cost: int, depth: int) -> bool:
        if not self._best:
            return False
        allowed = _WORK_TO_PLACE if self._best[0] >= _REFUSING else _WORK_TO_IMPROVE
        return cost + self._least_for_rest[depth] >= self._best[0] or self._offers.work > self._work_at_first + allowed

    def _descend(self, depth: int, ledger: Ledger, cost: int) -> None:
        if depth == len(self._queue):
            self._work_at_first = self._work_at_first if self._best else self._offers.work
            self._best = cost, dict(self._taken)
            return
        demand = self._queue[depth]
        self._offers.work += 1
        for offer in self._offers.to(demand, ledger, may_move=self._may_move, pack=self._pack):
            if self._hopeless(cost + offer.cost, depth + 1):
                break
            self._taken[demand] = offer
            self._descend(depth + 1, booked(ledger, offer.seat.cards, offer.seat.fit, offer.kept), cost + offer.cost)
            del self._taken[demand]
            if self._hopeless(cost, depth):
                return
        refusing = cost + (_REFUSING_DEPLOYED if demand.anchor else _REFUSING)
        if not self._hopeless(refusing, depth + 1):
            self._descend(depth + 1, ledger, refusing)
