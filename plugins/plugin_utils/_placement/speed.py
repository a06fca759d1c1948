"""How fast one request is answered. docs/measurements.md has the method; tools/fit_speeds.py makes the constants."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .._engines.base.layout import Placement
from .._engines.base.options import EngineOptions
from .._engines.base.setup import WIDTHS, Setup
from .._model.model import Model
from .._model.shape import Numbers, section
from .._types.cards import Card
from .._types.variant import Capability

# Milliseconds for each of `terms`.
COEFFICIENTS = (1.1246, 1.7623, 1.9897, 0.0406, 0.0725)
LOW, HIGH = 0.7, 1.4  # of the estimate

_GDDR, _HBM, _SLOW = range(3)  # the last have too little arithmetic to use their memory's bandwidth
_ADA = (8, 9)
# By the whole name, without its brand: the makers' GB a second, and the class.
_BANDWIDTHS = {
    r"P40": (346, _SLOW),
    r"P100-(PCIE|SXM2)-16GB": (732, _SLOW),
    r"T4": (320, _SLOW),
    r"V100(-.*)?": (900, _HBM),
    r"A100-(PCIE|SXM4)-40GB": (1555, _HBM),
    r"A100 80GB PCIe": (1935, _HBM),
    r"A100-SXM4-80GB": (2039, _HBM),
    r"H100 PCIe": (2000, _HBM),
    r"H100 80GB HBM3": (3350, _HBM),
    r"H200": (4800, _HBM),
    r"A10": (600, _GDDR),
    r"A40": (696, _GDDR),
    r"L40S": (864, _GDDR),
    r"RTX 2080 Ti": (616, _GDDR),
    r"RTX 3060": (360, _GDDR),
    r"RTX 3060 Ti": (448, _GDDR),
    r"RTX 3090": (936, _GDDR),
    r"RTX A6000": (768, _GDDR),
    r"RTX 4090": (1008, _GDDR),
    r"RTX 6000 Ada Generation": (960, _GDDR),
    r"RTX 5090": (1792, _GDDR),
}
_EXPERTS = ("expert_count", "num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_USED_EXPERTS = ("expert_used_count", "num_experts_per_tok", "top_k_experts", "experts_per_token", "moe_k")


class Speed(NamedTuple):
    low: int  # tokens a second
    high: int


@cache
def _bandwidth(name: str) -> tuple[int, int] | None:
    bare = re.sub(r"(?i)^((NVIDIA|Tesla|GeForce) )*", "", name)
    return next((found for pattern, found in _BANDWIDTHS.items() if re.fullmatch(pattern, bare, re.IGNORECASE)), None)


def terms(card: str, capability: Capability, gigabytes: float, layers: float, *, experts: bool) -> list[float] | None:
    """For one token: the time to read its weights, by the card's class, and its dense layers or those of experts."""
    if not (known := _bandwidth(card)):
        return None
    reading = [1000 * gigabytes / known[0] * (known[1] == kind) for kind in (_GDDR, _HBM, _SLOW)]
    launches = layers * (1 if capability >= _ADA else 2)
    return [*reading, launches * (not experts), launches * experts]


def speed_of(placement: Placement) -> Speed | None:
    """None where no published figure is like it."""
    layout, fit, options = placement.layout, placement.fit, placement.options
    unlike = layout.on_cpu or layout.in_ram(fit.context) or options.spec.spans or options.draft_tokens
    if unlike or not (layout.setup.generates and options.variant.tried) or not (active := _active_bytes(layout.setup)):
        return None

    def seconds(card: Card) -> float | None:
        gigabytes, layers = active / layout.tensor_parallel / 1e9, len(layout.shape.layers)
        found = terms(card.name, card.capability or (0, 0), gigabytes, layers, experts=_used_experts(layout.model) != 1)
        return None if found is None else sum(a * b for a, b in zip(COEFFICIENTS, found, strict=True)) / 1000

    each = [time for card in placement.cards if (time := seconds(card))]
    if len(each) < len(placement.cards):
        return None
    total = _in_turn(each, fit.split) if fit.split else max(each)
    return Speed(max(round(LOW / total), 1), max(round(HIGH / total), 1))


def _in_turn(seconds: Sequence[float], split: Sequence[int]) -> float:
    return sum(time * layers for time, layers in zip(seconds, split, strict=True)) / sum(split)


def _active_bytes(setup: Setup[EngineOptions]) -> float | None:
    """The weights that are read for each token."""
    model, width = setup.model, WIDTHS.get(setup.types.dtype or "")
    if not model.files or (used := _used_experts(model)) is None:
        return None

    def size(name: str) -> int:
        return model.part(name).loaded(width) if width else model.part(name).size

    layers = sum(size(f"layer.{n}") + used * size(f"experts.{n}") for n in range(len(model.shape.layers)))
    return layers + size("other") + (size("output") or size("embedding"))


def _used_experts(model: Model) -> float | None:
    number = Numbers({**model.config, **section(model.config, "text_config")})
    used, count = number(*_USED_EXPERTS), number(*_EXPERTS)
    if not model.has_experts and not count:
        return 1
    return used / count if used and count and any(name.startswith("experts.") for name in model.parts) else None
