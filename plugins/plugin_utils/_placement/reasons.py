"""Why a model got the placement that it has, and what the user should know about it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...module_utils._contract.state import SavedPlacement
from .._engines.base.layout import Placement
from .._engines.base.speculation import IDLE_HEAD
from .._types.cards import LINKS
from .._types.problems import Findings, counted, gib, listed
from .._types.spec import ModelSpec
from .capacity import Capacity
from .request import AIM, PlacementRequest


def _numbers(placement: Placement) -> str:
    return f"card{'s' if len(placement.cards) > 1 else ''} {listed(card.index for card in placement.cards)}"


def neighbours(request: PlacementRequest, placements: Mapping[PlacementRequest, Placement]) -> list[ModelSpec]:
    """The other models on its cards."""
    cards = {card for card in placements[request].cards if not card.is_cpu}
    found = [
        other.spec for other, placement in placements.items() if other is not request and cards & {*placement.cards}
    ]
    return sorted(found, key=lambda spec: spec.name)


def rivals(
    request: PlacementRequest, placements: Mapping[PlacementRequest, Placement], capacity: Capacity
) -> list[str]:
    """The on-demand models that it takes turns with, as they do not all fit at once."""
    crowded = {card for card in placements[request].cards if capacity[card].at_once < len(capacity[card].turns)}
    return sorted(
        other.spec.name
        for other, placement in placements.items()
        if request.spec.on_demand and other.spec.on_demand and other is not request and crowded & {*placement.cards}
    )


def reasons(
    request: PlacementRequest, placement: Placement, sharers: list[str], takes_turns_with: list[str]
) -> Iterator[str]:
    layout, fit, spec = placement.layout, placement.fit, placement.options.spec
    count = len(placement.cards)
    if placement.cards[0].is_cpu:
        yield "the CPU, as the host has no NVIDIA card" if request.host.cpu_only else "the CPU, as asked"
    else:
        why = "as asked" if request.eligible.exact else "where it was placed before"
        if not request.eligible.exact and placement.cards != request.former_cards:
            why = "the fewest that fit" if len(request.counts) > 1 else "the best of those that fit"
            why = "all that help" if fit.spills else why
            why += "" if sharers or any(card.taken for card in placement.cards) else ", with nothing else there"
            why = "as fewer would leave it a short context, and these are idle" if request.took_idle_cards else why
        link = (
            f", linked by {LINKS[max(link.rank for link in request.host.links_among(placement.cards))]}"
            if count > 1
            else ""
        )
        yield f"{_numbers(placement)}, {why}{link}"
    if count > 1:
        yield layout.describe_split(fit)
    yield from filter(None, [spec.chosen])
    yield from layout.setup.reasons
    why = "as asked" if spec.context else "the model's limit" if fit.context == layout.shape.longest else "what fits"
    why = "or whatever the engine finds room for" if layout.fits_context_itself else why
    yield f"a context of {fit.context}, {why}, for {counted(layout.concurrency, 'request')} at once"
    yield from layout.describe_tuning(fit)
    if not (spec.speculation or placement.options.draft_tokens) and request.engine.has_head(layout.model):
        yield IDLE_HEAD
    if beside := [name for name in sharers if name not in takes_turns_with]:
        yield f"it shares memory with {listed(beside)}, and they load one at a time"
    if spec.on_demand:
        idle = f"after {spec.idle_timeout} s without one, or " if spec.idle_timeout else ""
        yield f"a request loads it, and it unloads {idle}when its room is needed"
    if takes_turns_with:
        yield f"it takes turns with {listed(takes_turns_with)}, as they do not all fit at once"


def cautions(request: PlacementRequest, placement: Placement, findings: Findings) -> None:
    fit, saved, spec = placement.fit, request.saved, placement.options.spec
    if saved and list(saved.claims) != [card.uuid for card in placement.cards] and not request.eligible.exact:
        former = listed(card.index for card in request.host.cards if card.uuid in saved.claims)
        why = "so that every model has room" if request.anchor else "as its former place no longer does"
        if request.has_other_weights and len(placement.cards) < len(request.former_cards):
            why = "as its new weights need fewer cards"
        findings.warn("cards", f"It moves from card {former} to {_numbers(placement)}, {why}.")
    if saved and (request.anchor or not (spec.context or spec.memory or placement.options.share)):
        _warn_of_new_size(saved, request.anchor, placement, findings)
    if (in_ram := placement.layout.in_ram(fit.context)) > request.host.cpu.available:
        findings.refuse(
            "host",
            f"What stays off the cards takes {gib(in_ram)} of RAM; the host has {gib(request.host.cpu.total)}. "
            f"{'Use a smaller quantization' if fit.spills else 'Put more of it on the cards'}, or lower `context`.",
        )
    at_once = placement.layout.requests_at_once(fit)
    if spec.concurrency and placement.layout.setup.generates and at_once is not None and at_once < spec.concurrency:
        findings.warn(
            "memory",
            f"`concurrency` is {spec.concurrency}, and its cache holds {counted(at_once, 'request')} of the "
            f"full context of {fit.context}. More fit only while they are shorter. Lower `context` or `concurrency`.",
        )
    if not spec.context and fit.context < min(AIM, placement.layout.longest):
        findings.warn(
            "memory", f"Only a context of {fit.context} fits. Free some memory, or set `context` to accept it."
        )


def _warn_of_new_size(
    saved: SavedPlacement, anchor: Placement | None, placement: Placement, findings: Findings
) -> None:
    """Of a model that shrinks, and of any change to an unedited one on its own cards. A move has its own warning."""
    fit = placement.fit
    pairs = {"budget": (gib(saved.budget), gib(fit.budget)), "context": (str(saved.context), str(fit.context))}
    warns = fit.context < saved.context or bool(anchor and fit.budget < anchor.fit.budget)
    if anchor and anchor.cards == placement.cards:
        kept = anchor.fit
        pairs["split of layers"] = ("/".join(map(str, kept.split)), "/".join(map(str, fit.split)))
        pairs["number of slots"] = (str(kept.tuning.slots or 1), str(fit.tuning.slots or 1))
        warns |= (fit.context, fit.budget, fit.split) != (kept.context, kept.budget, kept.split)
    if warns:
        changes = [f"its {what} goes from {old} to {new}" for what, (old, new) in pairs.items() if old != new]
        change = listed(changes or ["its budget changes slightly"])
        restart = " That takes a restart." if anchor else ""
        findings.warn("memory", f"So that every model has room in what is free, {change}.{restart}")
