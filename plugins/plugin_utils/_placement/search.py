"""Placements for all of a host's models together: branch and bound over their candidates.

Small hosts are searched completely. On large ones the search stops after a fixed amount of work, never of time,
so that the same input always gives the same plan.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from .._types.host import Host
from .candidates import Candidate, Candidates
from .capacity import Capacity, booked
from .request import PlacementRequest

_REFUSING = 10**19
_REFUSING_DEPLOYED = 10**22  # so that the newcomer gets the blame
_WORK_TO_IMPROVE = 6_000
_WORK_TO_PLACE = 15_000


def find_placements(
    requests: Sequence[PlacementRequest], capacity: Capacity, host: Host
) -> dict[PlacementRequest, Candidate]:
    """Models for which there is no room are left out."""
    candidates = Candidates(host, requests)
    alone = {request: next(candidates.to(request, capacity, may_move=True, pack=False), None) for request in requests}
    wanted = {request: candidate for request, candidate in alone.items() if candidate}
    order = sorted(wanted, key=lambda request: _difficulty(request, wanted[request]))

    best: tuple[int, dict[PlacementRequest, Candidate]] | None = None
    deployed = any(request.anchor for request in order)
    for may_move, pack in itertools.product((False, True)[: 1 + deployed], (False, True)):
        # Deployed models go first while they must stay, and once they may move, after those left without a placement.
        whole = {request for request, one in best[1].items() if not one.placement.fit.spills} if best else set()
        first = {request for request in order if (best and request not in whole if may_move else request.anchor)}
        queue = sorted(order, key=lambda request: request not in first or (may_move and request.splits_freely and pack))
        found = _Search(candidates, queue, [wanted[request].cost for request in queue], may_move, pack).run(capacity)
        best = found if best is None or found[0] < best[0] else best
        spills = sum(one.placement.fit.spills for one in best[1].values())
        if len(best[1]) == len(order) and spills <= sum(one.placement.fit.spills for one in wanted.values()):
            break
    return best[1] if best else {}


def _difficulty(request: PlacementRequest, alone: Candidate) -> tuple[object, ...]:
    """The hardest to place go first. One that splits freely over several cards goes last: it takes what is left.

    On-demand models come after all others, since how many of them fit together depends on those.
    """
    placement = alone.placement
    adapts = (request.splits_freely and len(placement.cards) > 1) + 2 * placement.fit.spills
    choice = len(request.eligible.cards) - len(placement.cards)
    hardness = adapts, choice > 0, -len(placement.cards), choice, -max(placement.fit.claims)
    return request.spec.on_demand, *hardness, request.spec.name


class _Search:
    def __init__(
        self, candidates: Candidates, queue: Sequence[PlacementRequest], least: list[int], may_move: bool, pack: bool
    ) -> None:
        self._candidates, self._queue, self._may_move, self._pack = candidates, queue, may_move, pack
        self._least_for_rest = [*itertools.accumulate(reversed(least), initial=0)][::-1]
        self._best: tuple[int, dict[PlacementRequest, Candidate]] | None = None
        self._taken: dict[PlacementRequest, Candidate] = {}
        self._work_at_first, self._best_spills = 0, False

    def run(self, capacity: Capacity) -> tuple[int, dict[PlacementRequest, Candidate]]:
        self._descend(0, capacity, 0)
        assert self._best
        return self._best

    def _hopeless(self, cost: int, depth: int) -> bool:
        if not self._best:
            return False
        allowed = _WORK_TO_PLACE if self._best[0] >= _REFUSING or self._best_spills else _WORK_TO_IMPROVE
        return (
            cost + self._least_for_rest[depth] >= self._best[0] or self._candidates.work > self._work_at_first + allowed
        )

    def _descend(self, depth: int, capacity: Capacity, cost: int) -> None:
        if depth == len(self._queue):
            self._work_at_first = self._work_at_first if self._best else self._candidates.work
            self._best = cost, dict(self._taken)
            self._best_spills = any(one.placement.fit.spills for one in self._taken.values())
            return
        request = self._queue[depth]
        self._candidates.work += 1
        for candidate in self._candidates.to(request, capacity, may_move=self._may_move, pack=self._pack):
            if self._hopeless(cost + candidate.cost, depth + 1):
                break
            self._taken[request] = candidate
            self._descend(
                depth + 1,
                booked(capacity, candidate.placement, candidate.kept),
                cost + candidate.cost,
            )
            del self._taken[request]
            if self._hopeless(cost, depth):
                return
        refusing = cost + (_REFUSING_DEPLOYED if request.anchor else _REFUSING)
        if not self._hopeless(refusing, depth + 1):
            self._descend(depth + 1, capacity, refusing)
