"""The dimensions that decide a model's cache and how it splits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# A cache grows with the context, is held to a window or to a chunk, is a state of fixed size, or is not there.
Kind = Literal["full", "sliding", "chunked", "linear", "none"]
INCOMPLETE = "its config lacks the number of layers or heads"


class Layer(NamedTuple):
    kind: Kind
    kv_heads: int = 0
    key_width: int = 0
    value_width: int = 0  # 0 where values are read from the keys' latent
    window: int = 0
    also_state: bool = False  # beside its attention
    index_width: int = 0  # of the keys by which sparse attention picks its tokens
    encoder_tokens: int = 0  # that its cross-attention holds

    @property
    def attends(self) -> bool:
        return self.kind not in ("linear", "none")

    @property
    def has_state(self) -> bool:
        return self.kind == "linear" or self.also_state


@dataclass(frozen=True)
class LinearState:
    """What one layer of linear attention, convolution or Mamba holds for a request, however long."""

    channels: int = 0
    kernel: int = 1
    elements: int = 0
    float32: bool = False
    heads: tuple[int, ...] = ()  # counts that cards divide among them
    groups: int = 0  # Mamba 2 copies them until each card has one
    group_channels: int = 0  # of each, counted in `channels`
    delta_rule: bool = False


@dataclass(frozen=True)
class Shape:
    families: tuple[str, ...]
    layers: tuple[Layer, ...]
    draft_layers: int
    hidden: int
    heads: int
    intermediate: int
    expert_intermediate: int
    vocabulary: int
    state: LinearState
    longest: int | None
    tied: bool
    unknown: str | None = None  # why the layers are only a cautious guess

    @property
    def has_state(self) -> bool:
        return any(layer.has_state for layer in self.layers)


class Numbers:
    """A config may hold anything. What is not a sane count is taken as absent."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    def __call__(self, *keys: str, layer: int | None = None, most: int = 2**31) -> int:
        for key in keys:
            value = self.config.get(key)
            if isinstance(value, list):
                sane = [item for item in value if type(item) is int]
                value = max(sane, default=0) if layer is None or layer >= len(sane) else sane[layer]
            if type(value) in (int, float) and value is not None and 1 <= value <= most:
                return int(value)
        return 0

    def items(self, *keys: str) -> list[Any]:
        return next((self.config[key] for key in keys if isinstance(self.config.get(key), list)), [])


def section(config: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return next((config[key] for key in keys if isinstance(config.get(key), dict)), {})
