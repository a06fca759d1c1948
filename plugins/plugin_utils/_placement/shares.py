"""Once every model has the least it needs, the rest of each card is shared out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from .._core.layout import Placement
from .candidates import Candidate
from .capacity import Capacity, book_all, unclaimed_bytes
from .request import PlacementRequest


def share_out(
    candidates: Mapping[PlacementRequest, Candidate], empty: Capacity
) -> tuple[dict[PlacementRequest, Placement], Capacity]:
    placements = {
        request: replace(candidate.placement, fit=candidate.kept or candidate.placement.fit)
        for request, candidate in candidates.items()
    }
    growing = [request for request, candidate in candidates.items() if not candidate.kept]
    capacity = book_all(empty, placements)

    # Deployed models give way only where a card is short, and the one with most to give goes first.
    def to_give(request: PlacementRequest) -> int:
        return sum(placements[request].fit.claims) - sum(candidates[request].placement.fit.claims)

    for request in sorted(placements, key=lambda request: (-to_give(request), request.spec.name)):
        if to_give(request) and min(unclaimed_bytes(capacity, placements[request].cards)) < 0:
            placements[request] = candidates[request].placement
            growing.append(request)
            capacity = book_all(empty, placements)

    spare = {card: unclaimed_bytes(capacity, (card,))[0] for card in capacity}
    spare |= {card: spare[card] - card.total // 2 for card in spare if card.is_cpu}  # RAM has other uses
    waiting = Counter(card for request in growing for card in placements[request].cards)
    for request in sorted(growing, key=lambda request: _appetite(request, placements[request])):
        cards, least = placements[request].cards, placements[request].fit
        limits = [claim + max(spare[card], 0) // waiting[card] for card, claim in zip(cards, least.claims, strict=True)]
        fit = placements[request].layout.most(least, limits)
        placements[request] = replace(placements[request], fit=fit)
        for card, before, after in zip(cards, least.claims, fit.claims, strict=True):
            spare[card] -= after - before
            waiting[card] -= 1
    return placements, book_all(empty, placements)


def _appetite(request: PlacementRequest, placement: Placement) -> tuple[object, ...]:
    """Those that leave some of their share go first, so that the others get it."""
    options = placement.options
    bounded = request.splits_freely or options.share or options.spec.memory
    return not bounded, not options.spec.context, -len(placement.cards), request.spec.name
