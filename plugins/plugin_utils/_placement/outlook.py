"""What a further card or a smaller cache would give a model whose context is cut short."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._config.options import engine_options
from .._engines.base.layout import Group, Layout, Placement
from .._types.problems import Refusal, listed
from .request import PlacementRequest

_WORTH_SAYING = 1.2  # times the context that it has


def outlook(request: PlacementRequest, placement: Placement) -> Iterator[str]:
    """For a model that has its cards to itself."""
    layout, cards = placement.layout, placement.cards
    is_short = placement.fit.context * _WORTH_SAYING <= layout.longest
    is_held = layout.on_cpu or placement.fit.spills or layout.options.spec.memory or layout.options.spec.spans
    if not (is_short and layout.setup.generates) or is_held:
        return
    more = next((count for count in range(len(cards) + 1, 2 * len(cards) + 1) if _splits_well(request, count)), 0)
    ways = {}
    if more:
        name = "a further card" if more == len(cards) + 1 else f"{more - len(cards)} further cards"
        ways[name] = _longest(request, (*cards, *[cards[-1]] * (more - len(cards))), placement)
    if request.engine.smaller_cache and not layout.options.spec.kv_cache_dtype:
        ways[f"`kv_cache_dtype: {request.engine.smaller_cache}`"] = _with_smaller_cache(request, placement)
    gains = [
        f"{context} with {way}" for way, context in ways.items() if context >= placement.fit.context * _WORTH_SAYING
    ]
    if gains:
        yield f"its context could be {listed(gains, 'or')}"


def _splits_well(request: PlacementRequest, count: int) -> bool:
    options = request.choices[0]
    is_open = count in request.engine.card_counts(options, count)
    return is_open and not request.engine.needs_pipeline(options, request.model, count)


def _with_smaller_cache(request: PlacementRequest, placement: Placement) -> int:
    spec = replace(request.spec, kv_cache_dtype=request.engine.smaller_cache)
    try:
        choices = [engine_options(spec, placement.options.variant)]
    except Refusal:  # its flags name a type
        return 0
    return _longest(
        PlacementRequest(choices, request.model, request.eligible, request.host), placement.cards, placement
    )


def _longest(request: PlacementRequest, cards: Group, now: Placement) -> int:
    layout = request.layout(cards)
    if not isinstance(layout, Layout) or len(layout.setup.warnings) > len(now.layout.setup.warnings):
        return 0
    free = [card.available - now.fit.margin for card in cards]
    least = layout.least(now.fit.context, free)
    return layout.most(least, free).context if least.within(free) else 0
