"""llama.cpp takes what its layers need and no more. Over several cards, each holds a run of whole layers."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from ....module_utils._contract.state import SavedPlacement
from ..._core.layout import Fit, Layout, Memory, ceil_div
from ..._core.model import Part
from ..._core.problems import MIB
from ..._core.setup import WIDTHS, Setup
from ..._core.shape import Layer
from .options import ALL_LAYERS, LlamaCppOptions
from .types import LLAMA_CPP_WIDTHS

MICRO_BATCH = 512
_CELL_STEP = 256
_LIBRARIES = 256 * MIB  # cuBLAS and the scratch pool
_MODEST_CONTEXT = 8192  # where RAM is short, and for embeddings, whose input is one batch with huge buffers


def _padded(cells: int) -> int:
    return ceil_div(cells, _CELL_STEP) * _CELL_STEP


class LlamaCppLayout(Layout):
    options: LlamaCppOptions

    def __init__(self, setup: Setup[LlamaCppOptions], totals: tuple[int, ...], ram: int) -> None:
        super().__init__(setup, totals)
        self.ram = ram
        self.pipeline_parallel = len(totals)
        options, shape = self.options, self.shape
        self.concurrency = options.spec.concurrency or 1
        # As llama.cpp counts: the layers, a speculative head's, and the output. It offloads from the end.
        self.layer_count = len(shape.layers) + shape.draft_layers + 1
        wanted = ALL_LAYERS if self.on_cpu or options.gpu_layers is None else options.gpu_layers
        self.offloaded = min(wanted, self.layer_count)
        self._first = self.layer_count - self.offloaded
        self._weights = [0, *itertools.accumulate(self._layer_weights()[self._first :])]
        # The search asks the same again and again.
        self._caches, self._buffers = cache(self._cache_sums), cache(self._compute_buffers)
        self._fit, self._totals_up_to = cache(self._fit_of), cache(self._layer_sums)

    @cached_property
    def longest(self) -> int:
        longest = super().longest
        while (
            not self.options.spec.context
            and longest > _MODEST_CONTEXT
            and (self.pools or self.in_ram(longest) > self.ram // 2)
        ):
            longest = max(longest // 2, _MODEST_CONTEXT)
        return longest

    def in_ram(self, context: int) -> int:
        if self.on_cpu or not (self._first or self.options.cpu_expert_layers or self.options.has("--no-kv-offload")):
            return 0
        whole_cache = sum(self.layer_cache(layer, context) for layer in self.shape.layers)
        cache_left = max(whole_cache - self._caches(context)[-1], 0) * self.concurrency
        return max(self._size(*self.model.parts.values()) - self._weights[-1], 0) + cache_left

    def micro_batch(self, context: int) -> int:
        return self.options.micro_batch or (context if self.pools else MICRO_BATCH)

    def _size(self, *parts: Part) -> int:
        dtype, quantization = self.setup.types.dtype, self.model.quantization
        if dtype is None:
            return sum(part.size for part in parts)
        # The converter unpacks quantized weights.
        packed = sum(part.size - part.float_bytes for part in parts) * 8 / (quantization.bits if quantization else 8)
        return int((sum(part.floats for part in parts) + packed) * LLAMA_CPP_WIDTHS[dtype])

    def _layer_weights(self) -> list[int]:
        model, options = self.model, self.options
        sizes = []
        for number in range(len(self.shape.layers)):
            dense, experts = model.layer_parts(number)
            sizes.append(self._size(dense, experts if self.on_cpu or number >= options.cpu_expert_layers else Part()))
        sizes += [0] * self.shape.draft_layers
        output = [model.part("output") if model.part("output").size else model.part("embedding")]
        if self.on_cpu:  # the only place where the input embedding counts
            output = [model.part("output"), model.part("embedding")]
        return [*sizes, self._size(*output, *model.loose_parts(), *model.draft_parts())]

    @cached_property
    def _extras(self) -> int:
        """Weights outside the layers. They go to the first card."""
        options, model = self.options, self.model
        named = model.companions
        projector = named.get(options.value("--mmproj") or "", model.part("vision").size if model.projector else 0)
        return named.get(options.draft_model or "", 0) + (0 if options.has("--no-mmproj") else projector)

    def layer_cache(self, layer: Layer, context: int) -> int:
        """For one slot."""
        types, options, state = self.setup.types, self.options, self.shape.state
        if layer.kind == "linear":  # speculation keeps a copy for each token, to roll back to
            return 4 * (state.channels * (state.kernel - 1) + state.elements) * (1 + options.draft_tokens)
        cells = _padded(context)
        if layer.kind == "sliding" and not options.has("--swa-full"):
            cells = min(cells, _padded(self.shape.window + self.micro_batch(context)))
        key, value = (LLAMA_CPP_WIDTHS.get(name, 2) for name in (types.key, types.value))
        return int(layer.kv_heads * (layer.key_width * key + layer.value_width * value) * cells)

    def _cache_sums(self, context: int) -> list[int]:
        layers = self.shape.layers
        on_cards = self.on_cpu or not self.options.has("--no-kv-offload")
        sizes = {layer: self.layer_cache(layer, context) * on_cards for layer in set(layers)}
        head = max(sizes.values()) if self.options.uses_draft_head or self.options.draft_model else 0
        each = [*(sizes[layer] for layer in layers), *[0] * self.shape.draft_layers, head]
        return [0, *itertools.accumulate(each[self._first :])]

    def _compute_buffers(self, context: int) -> int:
        shape, types, batch = self.shape, self.setup.types, self.micro_batch(context)
        cells = _padded(context) * self.concurrency
        logits = batch * (shape.vocabulary + shape.hidden) * 4
        if types.flash_attention == "off":
            attention = batch * cells * (shape.heads + 1) * 4
            # The scratch pool grows with the context, outside the buffer that llama.cpp reserves and logs. cuBLAS gets
            # a float16 copy of the scores, and at another moment one layer's keys or values, as float32 on old cards.
            widest = max(layer.kv_heads * max(layer.key_width, layer.value_width) for layer in shape.layers)
            copies = cells * max(batch * shape.heads * 2, widest * 4)
        else:  # the mask, and one layer of a quantized cache unpacked
            widest = max(layer.kv_heads * (layer.key_width + layer.value_width) for layer in shape.layers)
            attention = batch * cells * 6 + (0 if types.key in WIDTHS else widest * cells * 2)
            copies = 0
        return _LIBRARIES + copies + max(logits, attention + batch * 3 * (shape.intermediate or 4 * shape.hidden) * 4)

    def _layer_sums(self, context: int) -> list[int]:
        return [w + c * self.concurrency for w, c in zip(self._weights, self._caches(context), strict=True)]

    def _split(self, context: int, free_bytes: Sequence[int]) -> tuple[int, ...]:
        """Layers for each card, in proportion to its room."""
        if len(free_bytes) == 1:
            return (self.offloaded,)
        if given := self.options.tensor_split:
            marks = [self.offloaded * mark / sum(given) for mark in itertools.accumulate(given)]
            ends = [min(math.ceil(round(mark, 6)), self.offloaded) for mark in marks]
            return tuple(end - start for start, end in itertools.pairwise([0, *ends]))
        sums, fixed, pinned = self._totals_up_to(context), self._buffers(context), self.options.spec.memory
        spaces = [max((pinned or free - self.outside) - fixed, 1) for free in free_bytes]
        spaces[0] = max(spaces[0] - self._extras, 1)
        ends = [0]
        for card in range(len(free_bytes) - 1):
            start, later = ends[-1], sum(spaces[card + 1 :])
            fair = sums[start] + (sums[-1] - sums[start]) * spaces[card] // (spaces[card] + later)
            end = bisect.bisect_right(sums, fair) - 1
            if end < self.offloaded and sums[end + 1] - sums[start] <= spaces[card]:
                end += 1  # round up where it fits: the last card also has the output
            ends.append(max(min(max(end, start + 1), self.offloaded - (len(free_bytes) - 1 - card)), start))
        return tuple(end - start for start, end in itertools.pairwise([*ends, self.offloaded]))

    def _fit_of(self, context: int, split: tuple[int, ...]) -> Fit:
        caches, fixed, pinned = self._caches(context), self._buffers(context), self.options.spec.memory
        slots = 1 if self.options.total_context and self.options.has("--kv-unified") else self.concurrency
        cards: list[Memory] = []
        for start, end in itertools.pairwise([0, *itertools.accumulate(split)]):
            weights = self._weights[end] - self._weights[start] + (0 if cards else self._extras)
            one_slot = caches[end] - caches[start]
            cards.append(Memory(weights, one_slot, fixed + one_slot * (slots - 1)))
        fullest = max(cards, key=lambda memory: memory.need)
        return Fit(
            context=context,
            memory=fullest,
            budget=pinned or fullest.need,
            claims=tuple((pinned or memory.need) + self.outside for memory in cards),
            starved=fullest.need > (pinned or fullest.need),
            split=split,
        )

    def least(self, context: int, free_bytes: Sequence[int]) -> Fit:
        return self._fit(context, self._split(context, free_bytes))

    def shrunk(self, fit: Fit, context: int) -> Fit:
        return self._fit(context, fit.split)

    def again(self, placement: SavedPlacement) -> Fit:
        valid = sum(placement.split) == self.offloaded and len(placement.split) == len(self.totals)
        return self._fit(
            placement.context,
            tuple(placement.split) if valid else self._split(placement.context, list(placement.claims.values())),
        )

    def ways_out(self, fit: Fit, free_bytes: list[int]) -> Iterator[str]:
        yield from super().ways_out(fit, free_bytes)
        for layers in range(0 if self.on_cpu else self.offloaded - 1, 0, -max(self.offloaded // 100, 1)):
            setup = Setup(replace(self.options, gpu_layers=layers), self.model, self.setup.types, self.setup.task)
            if LlamaCppLayout(setup, self.totals, self.ram).least(fit.context, free_bytes).within(free_bytes):
                yield f"put `n-gpu-layers: {layers}` in `args` to leave the rest on the CPU"
                return
