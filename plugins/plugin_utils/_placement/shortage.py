"""Why a model found no placement: the arithmetic on the cards where it came closest, and the ways out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._engines.base.layout import Group, Layout, Placement
from .._engines.base.setup import Setup
from .._types.cards import Card
from .._types.problems import Refusal, gib, listed
from .capacity import Capacity, free_bytes
from .eligible import RESERVED
from .request import PlacementRequest

_LEAST_USEFUL_CONTEXT = 256


def _candidates(request: PlacementRequest, capacity: Capacity) -> Iterator[Group]:
    """For the usual numbers of cards, the emptiest: of each kind, and of all that can run it."""
    cards = request.eligible.cards
    pools = [[card for card in cards if card.capability == kind] for kind in dict.fromkeys(c.capability for c in cards)]
    pools += [[card for card in cards if isinstance(request.setup((card,)), Setup)], list(cards)]
    for pool in pools:
        counts = [count for count in request.counts if count <= len(pool)]
        for count in (count for count in counts if count in (1, 2, 3, 4, 8, counts[-1])):
            chosen = sorted(pool, key=lambda card: -capacity[card].firm)[:count]
            yield tuple(card for card in cards if card in chosen)


def _lack(placement: Placement, capacity: Capacity) -> list[int]:
    left = free_bytes(capacity, placement.cards, placement.fit.margin)
    starving = placement.fit.memory.need - placement.fit.budget
    return [max(claim - free, starving) for claim, free in zip(placement.fit.claims, left, strict=True)]


def closest_placement(request: PlacementRequest, capacity: Capacity) -> Placement:
    """Raises the refusal if it is not memory that stands in the way."""
    placements, refusals = [], []
    for cards in dict.fromkeys(_candidates(request, capacity)):
        layout = request.layout(cards)
        if isinstance(layout, Layout):
            placements.append(
                Placement(cards, layout, layout.least(request.goals(layout)[-1], free_bytes(capacity, cards)))
            )
        else:
            refusals.append((cards, layout))
    if placements:
        return min(placements, key=lambda placement: max(_lack(placement, capacity)))
    if not refusals:
        count, have = request.counts[0], len(request.eligible.cards)
        message = f"Its flags ask for {count} cards, and it can have {have}. Lower the parallel size."
        raise Refusal("parallelism", message + _reservation(request))
    cards, refusal = max(refusals, key=lambda pair: (pair[1].check != "cards", pair[0][0].capability or (0, 0)))
    notes = _oldest(request, cards, refusal) + _with_plain_cache(request, cards, capacity) + _reservation(request)
    raise Refusal(refusal.check, refusal.message + notes)


def _reservation(request: PlacementRequest) -> str:
    able = [card.label for card in request.eligible.reserved if isinstance(request.setup((card,)), Setup)]
    return f" `{RESERVED}` keeps it off {listed(able)}." if able else ""


def _oldest(request: PlacementRequest, cards: Group, refusal: Refusal) -> str:
    """Types and kernels go by the oldest card of a group."""
    by_age = sorted(cards, key=lambda card: card.capability or (0, 0))
    differs = by_age[0].capability != by_age[-1].capability and isinstance(request.setup((by_age[-1],)), Setup)
    return f" The limit is set by {by_age[0].label}." if differs and by_age[0].label not in refusal.message else ""


def _with_plain_cache(request: PlacementRequest, cards: Group, capacity: Capacity) -> str:
    if request.splits_freely or not request.spec.kv_cache_dtype:
        return ""
    plain = [replace(r, spec=replace(r.spec, kv_cache_dtype=None, context=None)) for r in request.choices]
    layout = PlacementRequest(plain, request.model, request.eligible, request.host).layout(cards)
    if not isinstance(layout, Layout):
        return ""
    context = layout.longest_within(free_bytes(capacity, cards, layout.least(1, ()).margin))
    return f" With a 16-bit cache, a context of {context} fits." if context else ""


def explain(
    request: PlacementRequest, placement: Placement, capacity: Capacity, others: Mapping[PlacementRequest, Placement]
) -> Refusal:
    fit, options = placement.fit, placement.options
    position = _limiting(request, placement, capacity)
    card, memory = placement.cards[position], fit.memory
    where = f"the fullest of {len(placement.cards)} cards" if len(placement.cards) > 1 else card.label
    taken = fit.claims[position] - placement.layout.outside
    parts = "{} of weights, {} of cache and {} of overhead".format(*memory.as_shown)
    sentences = [f"At a context of {fit.context} it needs {gib(memory.need)} on {where}: {parts}."]
    if options.share or options.spec.memory:
        asked = f"A share of {options.share:g}" if options.share else "`memory`"
        sentences.append(f"{asked} gives it {gib(fit.budget)}.")
    free = free_bytes(capacity, placement.cards, fit.margin)[position]
    if fit.claims[position] > free:
        if memory.need + placement.layout.outside <= free and not options.share and not options.spec.memory:
            sentences.append(
                f"{request.engine.title} takes the same share of each card, which is {gib(taken)} of {card.label}."
            )
        elif request.splits_freely and taken < memory.need:
            sentences.append(f"Its part on {card.label} is {gib(taken)}.")
        left = gib(max(free - placement.layout.outside, 0))
        kept_free = max(fit.margin, capacity[card].margin) + placement.layout.outside
        takers = _takers(card, kept_free, _in_the_way(request, card, others))
        sentences.append(f"Of the {gib(card.total)} of {card.label}, {left} is left for it{takers}.")
    ways = list(_ways_out(request, placement, capacity))
    sentences.append(f"You can {listed(ways, 'or')}.{_reservation(request)}")
    return Refusal("host" if card.is_cpu else "memory", " ".join(sentences), max(_lack(placement, capacity)))


def _limiting(request: PlacementRequest, placement: Placement, capacity: Capacity) -> int:
    """The position of the card that sets the limit. With one share for all, a small card inflates each claim."""
    fit, left = placement.fit, free_bytes(capacity, placement.cards, placement.fit.margin)
    too_small = [fit.memory.need + placement.layout.outside - free for free in left]
    lack = too_small if not request.splits_freely and max(too_small) > 0 else _lack(placement, capacity)
    return max(range(len(left)), key=lambda position: (lack[position], -placement.cards[position].total))


def _in_the_way(
    request: PlacementRequest, card: Card, others: Mapping[PlacementRequest, Placement]
) -> dict[PlacementRequest, Placement]:
    """Of the card's on-demand models only the largest is, and only for a model that is always on."""
    in_turns = [other for other, placement in others.items() if other.spec.on_demand and card in placement.cards]
    largest = (
        None if request.spec.on_demand else max(in_turns, key=lambda one: others[one].claim_on(card), default=None)
    )
    return {other: placement for other, placement in others.items() if other is largest or other not in in_turns}


def _takers(card: Card, kept_free: int, others: Mapping[PlacementRequest, Placement]) -> str:
    ours = [(d.spec.name, s.fit.claims[s.cards.index(card)]) for d, s in others.items() if card in s.cards]
    takers = [*card.holders(), *(f"{name} takes {gib(claim)}" for name, claim in sorted(ours)[:4])]
    takers += [f"{len(ours) - 4} more models are there"] if len(ours) > 4 else []
    takers += [f"CUDA's own context and working room take {gib(kept_free)}"] if kept_free else []
    return f": {'; '.join(takers)}" if takers else ""


def _ways_out(request: PlacementRequest, placement: Placement, capacity: Capacity) -> Iterator[str]:
    layout, fit, options = placement.layout, placement.fit, placement.options
    left = free_bytes(capacity, placement.cards, fit.margin)
    if (context := layout.longest_within(left)) >= _LEAST_USEFUL_CONTEXT:
        yield f"set `context: {context}`"
    if (options.spec.concurrency or 1) > 1:
        yield "lower `concurrency`"
    yield from layout.ways_out(fit, left)
    if any(card.taken for card in placement.cards if not card.is_cpu):
        yield "free that memory"
    if len(placement.cards) < sum(not card.fault for card in request.host.cards) and len(request.counts) == 1:
        yield "give it other cards or more"
    anew = f"run with `-e llm_refresh={options.spec.name}` to choose its quantization anew"
    yield anew if options.spec.chosen and request.saved else request.engine.smaller_weights
