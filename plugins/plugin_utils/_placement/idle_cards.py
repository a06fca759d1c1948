"""Once every model has a place, a new chat model takes idle cards to reach a context that agents can work in."""

from __future__ import annotations

from collections.abc import Mapping

from .._engines.base.layout import CHAT_CONTEXT, Group, Layout, Placement
from .._types.cards import Card
from .candidates import Candidate, kind_of
from .capacity import Capacity, is_idle
from .groups import Groups
from .request import PlacementRequest
from .shares import share_out


def share_out_with_idle_cards(
    candidates: Mapping[PlacementRequest, Candidate], empty: Capacity
) -> tuple[dict[PlacementRequest, Placement], Capacity]:
    placements, capacity = share_out(candidates, empty)
    wanting = [request for request, placement in placements.items() if _wants_more(request, placement)]
    for request in sorted(wanting, key=lambda one: (one.spec.on_demand, placements[one].fit.context, one.spec.name)):
        if _wants_more(request, placements[request]) and (wider := _wider(request, placements[request], capacity)):
            candidates = {**candidates, request: Candidate(0, wider)}
            request.took_idle_cards = len(wider.cards) > len(placements[request].cards)
            placements, capacity = share_out(candidates, empty)
    return placements, capacity


def _aim(layout: Layout) -> int:
    return min(layout.longest, CHAT_CONTEXT)


def _wants_more(request: PlacementRequest, placement: Placement) -> bool:
    spec, layout = placement.options.spec, placement.layout
    is_free = spec.state != "stopped" and not (request.saved or request.eligible.exact or spec.context or spec.spans)
    # A small model is worth a card of its own only if it is far short.
    enough = _aim(layout) // 2 if request.is_small else _aim(layout)
    return is_free and layout.setup.task == "chat" and not placement.fit.spills and placement.fit.context < enough


def _wider(request: PlacementRequest, now: Placement, capacity: Capacity) -> Placement | None:
    """On the fewest cards that reach the aim. If none do, on the fewest that double its context."""
    rooms = {card: capacity[card].easy for card in request.eligible.cards if is_idle(card, capacity[card])}
    if not rooms:
        return None
    rooms |= {card: max(capacity[card].easy, capacity[card].margin) + now.claim_on(card) for card in now.cards}
    groups, doubled = Groups(request.host), None
    for count in (count for count in request.counts if len(now.cards) <= count <= len(rooms)):
        if request.engine.needs_pipeline(request.choices[0], request.model, count):
            continue

        def rank(cards: Group) -> tuple[object, ...]:
            strangers = sum(capacity[card].tenants - (card in now.cards) for card in cards)
            return len(set(map(kind_of, cards))), strangers, groups.worst_link(cards), len({*cards} - {*now.cards})

        for cards in sorted(groups.of(groups.in_order(list(rooms)), count), key=rank):
            if not (found := _longest_on(request, cards, now, rooms, capacity)):
                continue
            if found.fit.context >= _aim(found.layout):
                return found
            doubled = doubled or (found if found.fit.context >= 2 * now.fit.context else None)
    return doubled


def _longest_on(
    request: PlacementRequest, cards: Group, now: Placement, rooms: Mapping[Card, int], capacity: Capacity
) -> Placement | None:
    layout = request.layout(cards)
    if not isinstance(layout, Layout) or len(layout.setup.warnings) > len(now.layout.setup.warnings):
        return None
    if now.options.variant.tried and not layout.options.variant.tried:
        return None
    margin = layout.least(1, [rooms[card] for card in cards]).margin
    free = [rooms[card] - max(capacity[card].margin, margin) for card in cards]
    context = min(layout.longest_within(free), _aim(layout))
    return Placement(cards, layout, layout.least(context, free)) if context > now.fit.context else None
