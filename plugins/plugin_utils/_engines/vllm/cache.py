"""vLLM's cache on one card, counted in blocks as its own manager does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._model.shape import Layer, LinearState
from ..base.layout import ceil_div

_DS_MLA_BYTES = 656
_LATENT_BLOCK = 128  # tokens, in a hybrid model


@dataclass(frozen=True)
class CacheSettings:
    cache_type: str
    width: int  # of the model's own type
    tensor_parallel: int
    block_tokens: int
    batches_in_flight: int  # scheduled, and their tokens not yet freed
    state_copies: int  # for one request
    state_width: int
    draft_tokens: int = 0
    frees_windows: bool = True


class _Entry(NamedTuple):
    """One cache of one layer. Equal ones are managed together."""

    kind: str
    token_bytes: int = 0
    window: int = 0


class Cache:
    def __init__(self, state: LinearState, layers: Sequence[Layer], settings: CacheSettings) -> None:
        self._settings, self._block = settings, settings.block_tokens
        counts: Counter[_Entry] = Counter()
        for layer, count in Counter(layers).items():
            for entry in self._entries(layer):
                counts[entry] += count
        if not settings.frees_windows and any(entry.kind == "full" for entry in counts):
            counts = Counter(_as_growing(entry) for entry in counts.elements())
        self._counts, self.least_per_sequence = counts, 0

        widest = max((entry.token_bytes for entry in counts), default=0)
        self._page = widest * self._block
        if _Entry("state") in counts:
            size = self._state_bytes(state)
            if widest:  # a block grows until one page of attention holds one state
                step = (
                    _LATENT_BLOCK if any(layer.attends and not layer.value_width for layer in layers) else self._block
                )
                self._block = step * ceil_div(size, widest * step)
            self._page = widest * self._block or size

        # Unlike kinds share one pool, in groups of equal size; the last group of a kind is padded.
        self._mixed = len({(entry.kind, entry.window) for entry in counts}) > 1
        fewest, most = min(counts.values(), default=1), max(counts.values(), default=1)
        self._group = (most if most < 1.5 * fewest else fewest) if self._mixed else 1
        if _Entry("state") in counts:
            self.least_per_sequence = self._page * (self._group if self._mixed else most)

    @property
    def block_of_state(self) -> int:
        """In tokens, or 0 for a model that has no states."""
        return self._block if _Entry("state") in self._counts and len(self._counts) > 1 else 0

    def _entries(self, layer: Layer) -> Iterator[_Entry]:
        if layer.attends:
            yield _Entry(layer.kind, self._token_bytes(layer), layer.window)
        if layer.index_width:  # in fp8, with one scale
            yield _Entry("full", layer.index_width + 4)
        if layer.encoder_tokens:
            yield _Entry("cross", self._token_bytes(layer))
        if layer.has_state:
            yield _Entry("state")

    def _token_bytes(self, layer: Layer) -> int:
        settings = self._settings
        in_fp8 = settings.cache_type.startswith("fp8")
        if settings.cache_type == "fp8_ds_mla" or (in_fp8 and layer.index_width):
            return _DS_MLA_BYTES
        width = 1 if in_fp8 else 4 if settings.cache_type == "float32" else 2
        # Beyond one head a card, heads are copied and nothing more is saved.
        return max(layer.kv_heads // settings.tensor_parallel, 1) * (layer.key_width + layer.value_width) * width

    def _state_bytes(self, state: LinearState) -> int:
        settings = self._settings
        copied_groups = max(settings.tensor_parallel - state.groups, 0) if state.groups else 0
        channels = state.channels + copied_groups * state.group_channels
        window = channels * (state.kernel - 1 + settings.draft_tokens) * settings.width
        return max((window + state.elements * settings.state_width) // settings.tensor_parallel, 1)

    def request_bytes(self, context: int, batched_tokens: int) -> int:
        total = 0
        for entry, count in self._counts.items():
            page, block = self._page, self._block
            if entry.token_bytes and not self._mixed:
                page = entry.token_bytes * block
            elif entry.token_bytes and not page % (entry.token_bytes * block):
                block = page // entry.token_bytes
            layers = ceil_div(count, self._group) * self._group
            total += layers * page * self._blocks(entry, block, context, batched_tokens)
        return total

    def _blocks(self, entry: _Entry, block: int, context: int, batched_tokens: int) -> int:
        in_flight = batched_tokens * self._settings.batches_in_flight
        if entry.kind == "state":
            return self._settings.state_copies
        if entry.kind == "sliding":
            return ceil_div(min(entry.window - 1 + in_flight, context), block) + 1
        if entry.kind == "chunked":
            return ceil_div(min(entry.window + in_flight, context), block)
        return ceil_div(batched_tokens if entry.kind == "cross" else context, block)


def _as_growing(entry: _Entry) -> _Entry:
    return _Entry("full", entry.token_bytes) if entry.window else entry
