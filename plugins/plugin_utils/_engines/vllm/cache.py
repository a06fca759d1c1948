"""vLLM's cache on one card, counted in blocks as its own manager does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.layout import ceil_div
from ..._core.shape import Layer, Shape

_DS_MLA_BYTES = 656


@dataclass(frozen=True)
class CacheSettings:
    cache_type: str
    width: int  # of the model's own type
    tensor_parallel: int
    block_tokens: int
    in_flight: int  # tokens that are scheduled and not yet freed
    draft_tokens: int = 0
    prefix_caching: bool = True


class Cache:
    def __init__(self, shape: Shape, layers: Sequence[Layer], settings: CacheSettings) -> None:
        self._settings, self._window = settings, shape.window
        counts = Counter(layer.kind for layer in layers if layer.kind != "none")
        self._token_bytes = {layer.kind: self._layer_bytes(layer) for layer in set(layers)}
        self.block_tokens = settings.block_tokens

        # All kinds share one pool, in groups of equal size; the last group of a kind is padded.
        fewest, most = min(counts.values(), default=1), max(counts.values(), default=1)
        size = most if most < 1.5 * fewest else fewest
        self._padded = {kind: ceil_div(count, size) * size for kind, count in counts.items()}

        self._state_page = self.least_per_sequence = 0
        if counts["linear"]:
            state = shape.state
            window = state.channels * (state.kernel - 1 + settings.draft_tokens) * settings.width
            self._state_page = (
                window + state.elements * (4 if state.float32 else settings.width)
            ) // settings.tensor_parallel
            if token := self._token_bytes.get("full"):  # a block grows until one page of attention holds one state
                self.block_tokens *= max(ceil_div(self._state_page, token * self.block_tokens), 1)
                self._state_page = self.block_tokens * token
            self.least_per_sequence = self._state_page * size

    def _layer_bytes(self, layer: Layer) -> int:
        settings = self._settings
        if settings.cache_type == "fp8_ds_mla":
            return _DS_MLA_BYTES
        width = 1 if settings.cache_type.startswith("fp8") else 4 if settings.cache_type == "float32" else 2
        # Beyond one head a card, heads are copied and nothing more is saved.
        return max(layer.kv_heads // settings.tensor_parallel, 1) * (layer.key_width + layer.value_width) * width

    def request_bytes(self, context: int) -> int:
        settings, block = self._settings, self.block_tokens
        windowed = min(self._window - 1 + settings.in_flight, context)
        per_layer = {
            "full": ceil_div(context, block) * block * self._token_bytes.get("full", 0),
            "sliding": (ceil_div(windowed, block) + 1) * block * self._token_bytes.get("sliding", 0),
            "linear": (1 + settings.prefix_caching + settings.draft_tokens) * self._state_page,
        }
        return sum(per_layer[kind] * count for kind, count in self._padded.items())
