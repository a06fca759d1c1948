"""Why a model found no seat: the arithmetic on the cards where it came closest, and the ways out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._engines.choice import Setup
from .._hosts.cards import Card
from .._memory.layout import Fit, Layout
from .._memory.llama_cpp import LlamaCppLayout
from .._memory.vllm import VllmLayout
from .._problems import Refusal, gib, listed
from .demand import Demand, Group, Seat
from .ledger import Ledger, rooms

_LEAST_USEFUL_CONTEXT = 256


def _candidates(demand: Demand, ledger: Ledger) -> Iterator[Group]:
    """For the usual numbers of cards, the roomiest: of each kind, and of all that can run it."""
    cards = demand.eligible.cards
    pools = [[card for card in cards if card.capability == kind] for kind in dict.fromkeys(c.capability for c in cards)]
    pools += [[card for card in cards if isinstance(demand.setup((card,)), Setup)], list(cards)]
    for pool in pools:
        counts = [count for count in demand.counts if count <= len(pool)]
        for count in (count for count in counts if count in (1, 2, 3, 4, 8, counts[-1])):
            chosen = sorted(pool, key=lambda card: -ledger[card].firm)[:count]
            yield tuple(card for card in cards if card in chosen)


def _lack(seat: Seat, ledger: Ledger) -> list[int]:
    left = rooms(ledger, seat.cards, seat.fit.margin)
    starving = seat.fit.memory.need - seat.fit.budget
    return [max(claim - room, starving) for claim, room in zip(seat.fit.claims, left, strict=True)]


def closest_seat(demand: Demand, ledger: Ledger) -> Seat:
    """Raises the refusal if it is not memory that stands in the way."""
    seats, refusals = [], []
    for cards in dict.fromkeys(_candidates(demand, ledger)):
        layout = demand.layout(cards)
        if isinstance(layout, Layout):
            seats.append(Seat(cards, layout, layout.least(demand.goals(layout)[-1], rooms(ledger, cards))))
        else:
            refusals.append((cards, layout))
    if seats:
        return min(seats, key=lambda seat: max(_lack(seat, ledger)))
    if not refusals:
        count, have = demand.counts[0], len(demand.eligible.cards)
        raise Refusal(
            "parallelism", f"Its flags ask for {count} cards, and it can have {have}. Lower the parallel size."
        )
    cards, refusal = max(refusals, key=lambda pair: (pair[1].check != "cards", pair[0][0].capability or (0, 0)))
    raise Refusal(
        refusal.check, refusal.message + _oldest(demand, cards, refusal) + _with_plain_cache(demand, cards, ledger)
    )


def _oldest(demand: Demand, cards: Group, refusal: Refusal) -> str:
    """Types and kernels go by the oldest card of a group."""
    by_age = sorted(cards, key=lambda card: card.capability or (0, 0))
    differs = by_age[0].capability != by_age[-1].capability and isinstance(demand.setup((by_age[-1],)), Setup)
    return f" The limit is set by {by_age[0].label}." * (differs and by_age[0].label not in refusal.message)


def _with_plain_cache(demand: Demand, cards: Group, ledger: Ledger) -> str:
    if demand.splits_freely or not demand.wish.kv_cache_dtype:
        return ""
    plain = [replace(r, wish=replace(r.wish, kv_cache_dtype=None, context=None)) for r in demand.requests]
    layout = Demand(plain, demand.model, demand.eligible, demand.host).layout(cards)
    if not isinstance(layout, Layout):
        return ""
    context = layout.longest_within(rooms(ledger, cards, layout.least(1, ()).margin))
    return f" With a 16-bit cache, a context of {context} fits." if context else ""


def explain(demand: Demand, seat: Seat, ledger: Ledger, others: Mapping[Demand, Seat]) -> Refusal:
    fit, request = seat.fit, seat.layout.request
    position = _limiting(seat, ledger)
    card, memory = seat.cards[position], fit.memory
    where = f"the fullest of {len(seat.cards)} cards" if len(seat.cards) > 1 else card.label
    taken = fit.claims[position] - seat.layout.outside
    sentences = [
        f"At a context of {fit.context} it needs {gib(memory.need)} on {where}: "
        f"{gib(memory.weights)} of weights, {gib(memory.kv_cache)} of cache and {gib(memory.overhead)} of overhead."
    ]
    if request.share or request.wish.memory:
        asked = f"A share of {request.share:g}" if request.share else "`memory`"
        sentences.append(f"{asked} gives it {gib(fit.budget)}.")
    room = rooms(ledger, seat.cards, fit.margin)[position]
    if fit.claims[position] > room:
        if memory.need + seat.layout.outside <= room and not request.share and not request.wish.memory:
            sentences.append(f"vLLM takes the same share of each card, which is {gib(taken)} of {card.label}.")
        elif demand.splits_freely and taken < memory.need:
            sentences.append(f"Its part on {card.label} is {gib(taken)}.")
        left = gib(max(room - seat.layout.outside, 0))
        takers = _takers(card, max(fit.margin, ledger[card].margin) + seat.layout.outside, others)
        sentences.append(f"Of the {gib(card.total)} of {card.label}, {left} is left for it{takers}.")
    ways = list(_ways_out(demand, seat, ledger))
    sentences.append(f"You can {listed(ways, 'or')}.")
    return Refusal("host" if card.is_cpu else "memory", " ".join(sentences))


def _limiting(seat: Seat, ledger: Ledger) -> int:
    """The position of the card that sets the limit. In vLLM, one that is too small inflates the others' claims."""
    fit, left = seat.fit, rooms(ledger, seat.cards, seat.fit.margin)
    too_small = [fit.memory.need + seat.layout.outside - room for room in left]
    lack = too_small if isinstance(seat.layout, VllmLayout) and max(too_small) > 0 else _lack(seat, ledger)
    return max(range(len(left)), key=lambda position: (lack[position], -seat.cards[position].total))


def _takers(card: Card, kept_free: int, others: Mapping[Demand, Seat]) -> str:
    ours = [(d.wish.name, s.fit.claims[s.cards.index(card)]) for d, s in others.items() if card in s.cards]
    takers = [*card.holders(), *(f"{name} takes {gib(claim)}" for name, claim in sorted(ours)[:4])]
    takers += [f"{len(ours) - 4} more models are there"] if len(ours) > 4 else []
    takers += [f"CUDA's own context and working room take {gib(kept_free)}"] if kept_free else []
    return f": {'; '.join(takers)}" if takers else ""


def _ways_out(demand: Demand, seat: Seat, ledger: Ledger) -> Iterator[str]:
    layout, fit, request = seat.layout, seat.fit, seat.layout.request
    left = rooms(ledger, seat.cards, fit.margin)
    if (context := layout.longest_within(left)) >= _LEAST_USEFUL_CONTEXT:
        yield f"set `context: {context}`"
    if request.cache_bytes:
        yield f"change `kv-cache-memory-bytes`, which sets the cache to {gib(request.cache_bytes)}"
    if (request.wish.concurrency or 1) > 1:
        yield "lower `concurrency`"
    if request.share and isinstance(layout, VllmLayout):
        yield from _other_share(layout, fit, left)
    elif request.wish.memory:
        yield "change `memory`, or take it out"
    if isinstance(layout, LlamaCppLayout) and not layout.on_cpu and (layers := _layers_that_fit(layout, fit, left)):
        yield f"put `n-gpu-layers: {layers}` in `args` to leave the rest on the CPU"
    if any(card.taken for card in seat.cards if not card.is_cpu):
        yield "free that memory"
    if len(seat.cards) < sum(not card.fault for card in demand.host.cards) and len(demand.counts) == 1:
        yield "give it other cards or more"
    yield "use a smaller quantization" if demand.splits_freely else "serve a quantized GGUF of it in llama.cpp"


def _other_share(layout: VllmLayout, fit: Fit, left: list[int]) -> Iterator[str]:
    most, least = layout.largest_share(left), math.ceil(fit.memory.need / min(layout.totals) * 100) / 100
    if fit.memory.need + layout.request.row.margin + layout.outside <= min(left) and least <= most:
        span = f"at least {least:g}" if fit.starved else f"at most {most:g}"
        yield f"set `gpu-memory-utilization` to {span} or take it out"


def _layers_that_fit(layout: LlamaCppLayout, fit: Fit, left: list[int]) -> int:
    for layers in range(layout.offloaded - 1, 0, -max(layout.offloaded // 100, 1)):
        setup = replace(layout.setup, request=replace(layout.request, gpu_layers=layers))
        if LlamaCppLayout(setup, layout.totals, layout.ram).least(fit.context, left).within(left):
            return layers
    return 0
