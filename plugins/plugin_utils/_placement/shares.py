"""Once every model has the least it needs, the rest of each card is shared out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._engines.base.layout import Placement
from .._types.cards import Card
from .candidates import Candidate
from .capacity import Capacity, Space, book_all, unclaimed_bytes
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
        if to_give(request) and _is_short(request, placements[request], capacity):
            placements[request] = candidates[request].placement
            growing.append(request)
            capacity = book_all(empty, placements)

    # The always-on models leave room for as many on-demand ones as fit together now, and a share for each of those.
    at_once = {card: space.at_once for card, space in capacity.items()}
    always = [request for request in growing if not request.spec.on_demand]
    in_turns = [request for request in growing if request.spec.on_demand]
    sharers = Counter(card for request in in_turns for card in placements[request].cards)
    sharers = Counter({card: min(count, at_once[card]) for card, count in sharers.items()})
    spare = {
        card: _room(card, space) - max(sum(space.turns[: at_once[card]]), 0, *space.turns)
        for card, space in capacity.items()
    }
    waiting = sharers + Counter(card for request in always for card in placements[request].cards)
    _grow(always, placements, spare, waiting)

    capacity = book_all(empty, placements)
    crowded = {card for card, space in capacity.items() if at_once[card] < len(space.turns)}
    for request in [request for request in in_turns if crowded & {*placements[request].cards}]:
        least = placements[request]
        limits = [_limit_in_turns(card, capacity[card], least.claim_on(card)) for card in least.cards]
        placements[request] = replace(least, fit=least.layout.most(least.fit, limits))
        in_turns.remove(request)
    spare = {card: _room(card, space) - sum(space.turns) for card, space in book_all(empty, placements).items()}
    _grow(in_turns, placements, spare, Counter(card for request in in_turns for card in placements[request].cards))
    return placements, book_all(empty, placements)


def _is_short(request: PlacementRequest, placement: Placement, capacity: Capacity) -> bool:
    if request.spec.on_demand:
        return any(placement.claim_on(card) > capacity[card].room_for_turns for card in placement.cards)
    return min(unclaimed_bytes(capacity, placement.cards)) < 0


def _room(card: Card, space: Space) -> int:
    return space.room_for_turns - card.total // 2 * card.is_cpu  # RAM has other uses


def _grow(
    requests: Sequence[PlacementRequest],
    placements: dict[PlacementRequest, Placement],
    spare: dict[Card, int],
    waiting: Counter[Card],
) -> None:
    """First each gets what it can use, up to an equal part. Those that write text share the rest, as more cache."""
    useful = {request: placements[request].layout.useful(placements[request].fit) for request in requests}
    order = sorted(requests, key=lambda request: _appetite(request, placements[request], useful[request]))
    _hand_out(order, placements, spare, waiting, useful)
    open_ended = [request for request in order if useful[request]]
    writing = [request for request in open_ended if placements[request].layout.setup.generates]
    for group in (writing, [request for request in open_ended if request not in writing]):
        waiting += Counter(card for request in group for card in placements[request].cards)
        _hand_out(group, placements, spare, waiting, {})


def _hand_out(
    requests: Sequence[PlacementRequest],
    placements: dict[PlacementRequest, Placement],
    spare: dict[Card, int],
    waiting: Counter[Card],
    ceilings: Mapping[PlacementRequest, int | None],
) -> None:
    for request in requests:
        cards, least = placements[request].cards, placements[request].fit
        limits = [claim + max(spare[card], 0) // waiting[card] for card, claim in zip(cards, least.claims, strict=True)]
        if ceiling := ceilings.get(request):
            limits = [max(min(limit, ceiling), claim) for limit, claim in zip(limits, least.claims, strict=True)]
        fit = placements[request].layout.most(least, limits)
        placements[request] = replace(placements[request], fit=fit)
        for card, before, after in zip(cards, least.claims, fit.claims, strict=True):
            spare[card] -= after - before
            waiting[card] -= 1


def _limit_in_turns(card: Card, space: Space, claim: int) -> int:
    """How far an on-demand model may grow, so that as many as before still fit together."""
    room, count = _room(card, space), max(space.at_once, 1)
    return max(claim, min(room // count, claim + (room - sum(space.turns[:count])) // count))


def _appetite(request: PlacementRequest, placement: Placement, useful: int | None) -> tuple[object, ...]:
    """Those that leave some of their share go first, so that the others get it."""
    room_to_grow = useful - max(placement.fit.claims) if useful else 0
    return bool(useful), room_to_grow, not placement.options.spec.context, -len(placement.cards), request.spec.name
