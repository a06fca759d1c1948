"""Why a model got the seat that it has, and what the user should know about it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .._hosts.cards import LINKS
from .._problems import Findings, gib, listed
from .demand import AIM, Demand, Seat


def _numbers(seat: Seat) -> str:
    return f"card{'s' * (len(seat.cards) > 1)} {listed(card.index for card in seat.cards)}"


def neighbours(demand: Demand, seats: Mapping[Demand, Seat]) -> list[str]:
    """The other models on its cards."""
    cards = {card for card in seats[demand].cards if not card.is_cpu}
    return sorted(other.wish.name for other, seat in seats.items() if other is not demand and cards & set(seat.cards))


def reasons(demand: Demand, seat: Seat, sharers: list[str]) -> Iterator[str]:
    layout, fit, wish = seat.layout, seat.fit, seat.layout.request.wish
    count = len(seat.cards)
    if seat.cards[0].is_cpu:
        yield "the CPU, as the host has no NVIDIA card" if demand.host.cpu_only else "the CPU, as asked"
    else:
        why = "as asked" if demand.eligible.exact else "where it was placed before"
        if not demand.eligible.exact and seat.cards != demand.former_cards:
            why = "the fewest that fit" if len(demand.counts) > 1 else "the best of those that fit"
            why += "" if sharers or any(card.taken for card in seat.cards) else ", with nothing else there"
        link = (
            f", linked by {LINKS[max(link.rank for link in demand.host.links_among(seat.cards))]}" if count > 1 else ""
        )
        yield f"{_numbers(seat)}, {why}{link}"
    if count > 1 and demand.splits_freely:
        yield f"its layers are split {listed(fit.split)}"
    elif count > 1:
        stages = f", in a pipeline of {layout.pipeline_parallel} stages" if layout.pipeline_parallel > 1 else ""
        yield f"tensor parallel size {layout.tensor_parallel}{stages}"
    yield from layout.setup.reasons
    why = "as asked" if wish.context else "the model's limit" if fit.context == layout.shape.longest else "what fits"
    yield f"a context of {fit.context}, {why}, for {layout.concurrency} request{'s' * (layout.concurrency > 1)} at once"
    if sharers:
        yield f"it shares memory with {listed(sharers)}, and they load one at a time"


def cautions(demand: Demand, seat: Seat, findings: Findings) -> None:
    fit, held, wish = seat.fit, demand.held, seat.layout.request.wish
    if held and list(held.claims) != [card.uuid for card in seat.cards] and not demand.eligible.exact:
        former = listed(card.index for card in demand.host.cards if card.uuid in held.claims)
        why = "so that every model has room" if demand.anchor else "as its former place no longer does"
        findings.doubt("cards", f"It moves from card {former} to {_numbers(seat)}, {why}.")
    if held and (demand.anchor or not (wish.context or wish.memory or seat.layout.request.share)):
        pairs = {"budget": (gib(held.budget), gib(fit.budget)), "context": (held.context, fit.context)}
        changes = [f"its {what} goes from {old} to {new}" for what, (old, new) in pairs.items() if old != new]
        if fit.context < held.context or (demand.anchor and fit.budget < demand.anchor.fit.budget):
            findings.doubt("memory", f"So that every model has room in what is free, {listed(changes)}.")
    if (in_ram := seat.layout.in_ram(fit.context)) > demand.host.cpu.available:
        findings.refuse(
            "host",
            f"What stays off the cards takes {gib(in_ram)} of RAM; the host has {gib(demand.host.cpu.total)}. "
            "Put more of it on the cards, or lower `context`.",
        )
    if not wish.context and fit.context < min(AIM, seat.layout.longest):
        findings.doubt(
            "memory", f"Only a context of {fit.context} fits. Free some memory, or set `context` to accept it."
        )
