"""A model that misses by less than the estimate's own error gets its chance, on cards that the others can spare."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from .._engines.base.layout import Placement
from .._types.host import Host
from .._types.problems import Refusal
from .candidates import Candidate
from .capacity import Capacity, book_all, booked, free_bytes, seen_by
from .request import PlacementRequest
from .search import find_placements
from .shortage import closest_placement

Found = Mapping[PlacementRequest, Candidate]


def is_near_miss(placement: Placement, capacity: Capacity) -> bool:
    """Never at the risk of a neighbour, ours or someone else's."""
    fit, left = placement.fit, free_bytes(capacity, placement.cards, placement.fit.margin)
    is_alone = not any(capacity[card].tenants for card in placement.cards)
    return (is_alone or fit.claims_at_most(left)) and placement.layout.is_near_miss(fit, left)


def find_around_near_misses(
    requests: Sequence[PlacementRequest], empty: Capacity, host: Host
) -> tuple[Found, dict[PlacementRequest, Placement]]:
    """The models that fit, and the places that they keep clear of."""
    found, near = find_placements(requests, empty, host), {}
    capacity = book_all(empty, {request: request.anchor for request in found if request.anchor})
    for request in sorted({*requests} - {*found}, key=lambda one: (not one.anchor, one.spec.name)):
        with contextlib.suppress(Refusal):  # which is told later
            seen = seen_by(request, capacity)
            if is_near_miss(placement := closest_placement(request, seen), seen):
                near[request], capacity = placement, booked(capacity, placement)
    if not near:
        return found, {}
    around = find_placements([request for request in requests if request not in near], book_all(empty, near), host)
    return (around, near) if around.keys() >= found.keys() else (found, {})
