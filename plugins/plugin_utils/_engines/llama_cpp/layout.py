"""llama.cpp takes what its layers need and no more. Over several cards, each holds a run of whole layers."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

from ....module_utils._contract.state import SavedPlacement
from ..._model.shape import Layer
from ..._types.problems import MIB
from ..base.layout import Fit, Layout, Memory, ceil_div
from ..base.setup import WIDTHS, Setup, Types
from .options import ALL_LAYERS, LlamaCppOptions
from .support import as_loaded, is_encoder, lacks_flash_attention
from .types import LLAMA_CPP_WIDTHS
from .variants import NATIVE
from .weights import weights_of

MICRO_BATCH = 512
_CELL_STEP = 256
_LIBRARIES = 256 * MIB  # cuBLAS and the scratch pool
_FIT_MARGIN = 1024 * MIB  # that `--fit on` leaves free
_PROMPT_CACHE, _RAM_SHARE = 8192 * MIB, 32  # its own limit, and ours as a part of the RAM
_MODEST_CONTEXT = 8192  # where RAM is short, and for embeddings, whose input is one batch with huge buffers


def _padded(cells: int) -> int:
    return ceil_div(cells, _CELL_STEP) * _CELL_STEP


class LlamaCppLayout(Layout):
    options: LlamaCppOptions
    setup: Setup[LlamaCppOptions]
    error = 512 * MIB

    def __init__(self, setup: Setup[LlamaCppOptions], totals: tuple[int, ...], ram: int, slots: int = 0) -> None:
        super().__init__(setup, totals)
        self.ram = ram
        self.pipeline_parallel = len(totals)
        options, shape = self.options, self.shape
        self.concurrency = options.spec.concurrency or slots or 1
        self._caches_held = 1 if options.total_context and options.has("--kv-unified") else self.concurrency
        # As llama.cpp counts: the layers, a speculative head's, and the output. It offloads from the end.
        self.layer_count = len(shape.layers) + shape.draft_layers + 1
        wanted = ALL_LAYERS if self.on_cpu or options.gpu_layers is None else options.gpu_layers
        self.offloaded = min(wanted, self.layer_count)
        self._first = self.layer_count - self.offloaded
        self._layer_counts = Counter(shape.layers)
        self._placed = weights_of(setup, on_cpu=self.on_cpu)
        self._weights = [0, *itertools.accumulate(self._placed.by_layer[self._first :])]
        # The search asks the same again and again.
        self._caches, self._buffers = cache(self._cache_sums), cache(self._compute_buffers)
        self._fit, self._totals_up_to = cache(self._fit_of), cache(self._layer_sums)
        self._beside, self._least = cache(self._beside_layers), cache(self._least_at)

    @cached_property
    def longest(self) -> int:
        longest = super().longest
        while (
            not self.options.spec.context
            and longest > _MODEST_CONTEXT
            and (self.pools or self.in_ram(longest) > max(self.ram // 2, self.in_ram(_MODEST_CONTEXT)))
        ):
            longest = max(longest // 2, _MODEST_CONTEXT)
        return longest

    def spare_ram(self, context: int) -> int:
        """It keeps the caches of earlier prompts there. We allow enough for two whole contexts."""
        if (asked := self.options.prompt_cache) is not None:
            return max(asked, 0) * MIB
        if self.pools or not self.options.variant.limits_prompt_cache:
            return 0 if self.pools else _PROMPT_CACHE
        share = 2 ** round(math.log2(max(self.ram, MIB) / _RAM_SHARE))  # steady, though kernels report other totals
        whole = sum(self.layer_cache(layer, context) * count for layer, count in self._layer_counts.items())
        return ceil_div(min(2 * whole, int(share), _PROMPT_CACHE), MIB) * MIB

    def in_ram(self, context: int) -> int:
        if self.options.fits_itself and not self.on_cpu:
            return max(self._placed.whole - sum(self.totals), 0)
        if self.on_cpu or not (self._first or self.options.overrides or self.options.has("--no-kv-offload")):
            return 0
        whole_cache = sum(self.layer_cache(layer, context) for layer in self.shape.layers)
        cache_left = max(whole_cache - self._caches(context)[-1], 0) * self.concurrency
        return max(self._placed.whole - self._weights[-1] - self._placed.by_card.total(), 0) + cache_left

    def micro_batch(self, context: int) -> int:
        return self.options.micro_batch or (context if self.pools else MICRO_BATCH)

    @cached_property
    def _draft(self) -> LlamaCppLayout | None:
        if not (model := self.setup.companions.draft):
            return None
        options, types = self.options.for_draft(), self.setup.types
        types = replace(types, key=options.key_type or "", value=options.value_type or "")
        setup = Setup(options, as_loaded(model), types, "completion")
        return LlamaCppLayout(setup, self.totals[:1], self.ram, self.concurrency)

    def _beside_layers(self, card: int, context: int) -> Memory:
        """What a card holds whichever layers it gets."""
        weights, buffers = self._placed.by_card[card], self._buffers(context)
        if card:
            return Memory(weights, 0, buffers)
        draft = self._draft
        own = draft._fit(context, (draft.offloaded,)).memory if draft and draft.offloaded else Memory(0, 0, 0)
        return Memory(weights + own.weights, own.kv_cache, buffers + own.overhead + self._placed.projector_buffers)

    def layer_cache(self, layer: Layer, context: int, types: Types | None = None) -> int:
        """For one slot."""
        types, options, state = types or self.setup.types, self.options, self.shape.state
        # Speculation keeps a copy of a state for each token, to roll back to.
        fixed = 4 * (state.channels * (state.kernel - 1) + state.elements) * (1 + options.draft_tokens)
        cells = _padded(context)
        if layer.window and not options.has("--swa-full"):
            cells = min(cells, _padded(layer.window + self.micro_batch(context)))
        key, value = (LLAMA_CPP_WIDTHS.get(name, 2) for name in (types.key, types.value))
        each = layer.kv_heads * (layer.key_width * key + layer.value_width * value) + layer.index_width * key
        return int(each * cells) * layer.attends + fixed * layer.has_state

    def _head_cache(self, context: int) -> int:
        """A speculative head has a context of its own, whose types are the draft's."""
        if not self.options.uses_draft_head:
            return 0
        draft = self.options.for_draft()
        types = Types(None, draft.key_type or "", draft.value_type or "")
        growing = [layer._replace(also_state=False) for layer in self.shape.layers if layer.kind == "full"]
        return sum(self.layer_cache(layer, context, types) for layer in growing[:1]) * max(self.shape.draft_layers, 1)

    def _cache_sums(self, context: int) -> list[int]:
        layers = self.shape.layers
        on_cards = self.on_cpu or not self.options.has("--no-kv-offload")
        sizes = {layer: self.layer_cache(layer, context) * on_cards for layer in set(layers)}
        each = [
            *(sizes[layer] for layer in layers),
            *[0] * self.shape.draft_layers,
            self._head_cache(context) * on_cards,
        ]
        return [0, *itertools.accumulate(each[self._first :])]

    def _compute_buffers(self, context: int) -> int:
        shape, types, batch = self.shape, self.setup.types, self.micro_batch(context)
        cells = _padded(context) * self.concurrency
        logits = batch * (shape.vocabulary * (not is_encoder(self.model)) + shape.hidden) * 4
        if not self._has_flash_attention:
            attention = batch * cells * (shape.heads + 1) * 4
            # The scratch pool grows with the context, outside the buffer that llama.cpp reserves and logs. cuBLAS gets
            # a float16 copy of the scores, and at another moment one layer's keys or values, as float32 on old cards.
            widest = max(layer.kv_heads * max(layer.key_width, layer.value_width) for layer in shape.layers)
            copies = cells * max(batch * shape.heads * 2, widest * 4)
        else:  # the mask, and one layer of a quantized cache unpacked
            widest = max(layer.kv_heads * (layer.key_width + layer.value_width) for layer in shape.layers)
            attention = batch * cells * 6 + (0 if types.key in WIDTHS else widest * cells * 2)
            copies = 0
        activations = batch * 3 * (shape.intermediate or 4 * shape.hidden) * 4
        # Experts in RAM are brought to the card for each batch of a prompt, a layer at a time.
        graph = max(logits, attention + activations + self._placed.largest_experts_in_ram * (batch > MICRO_BATCH))
        # A head has a graph of its own. The commit that we build gives it a mask in float16 and one token's logits.
        is_lean = self._has_flash_attention and self.options.variant.source == NATIVE.source
        head = activations + batch * cells * 2 if is_lean else graph
        return _LIBRARIES + copies + graph + head * self.options.uses_draft_head

    @cached_property
    def _has_flash_attention(self) -> bool:
        lacks_kernel = not self.on_cpu and lacks_flash_attention(self.model)
        return self.setup.types.flash_attention != "off" and not lacks_kernel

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
        sums, pinned = self._totals_up_to(context), self.options.spec.memory
        beside = [self._beside(card, context).need for card in range(len(free_bytes))]
        spaces = [max((pinned or free - self.outside) - own, 1) for free, own in zip(free_bytes, beside, strict=True)]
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
        caches, pinned = self._caches(context), self.options.spec.memory
        cards: list[Memory] = []
        for start, end in itertools.pairwise([0, *itertools.accumulate(split)]):
            beside, one_slot = self._beside(len(cards), context), caches[end] - caches[start]
            weights = self._weights[end] - self._weights[start] + beside.weights
            further = one_slot * (self._caches_held - 1)
            cards.append(Memory(weights, one_slot + beside.kv_cache, beside.overhead + further, further))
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
        return self._least(context, tuple(free_bytes))

    def _least_at(self, context: int, free_bytes: tuple[int, ...]) -> Fit:
        return self._fit(context, self._split(context, free_bytes))

    def left_to_the_engine(self, fit: Fit, free_bytes: Sequence[int]) -> Fit:
        """With `--fit on`, the weights that find no room stay in RAM. They make no room for a long context."""
        if not self.options.fits_itself or self.on_cpu or fit.within(free_bytes):
            return fit
        claims = tuple(map(min, fit.claims, free_bytes))
        budget = max(claims) - self.outside
        weights = budget - fit.memory.kv_cache - fit.memory.overhead
        if weights < _FIT_MARGIN or fit.context > (self.options.spec.context or _MODEST_CONTEXT):
            return fit
        return replace(fit, memory=fit.memory._replace(weights=weights), budget=budget, claims=claims, spills=True)

    def least_free(self, fit: Fit) -> list[int]:
        return [0] * len(fit.claims) if self.options.fits_itself else super().least_free(fit)

    def cache_tokens(self, fit: Fit) -> int | None:
        return fit.context * self._caches_held

    def shrunk(self, fit: Fit, context: int) -> Fit:
        return self.left_to_the_engine(self._fit(context, fit.split), fit.claims)

    def again(self, placement: SavedPlacement) -> Fit:
        valid = sum(placement.split) == self.offloaded and len(placement.split) == len(self.totals)
        claims = list(placement.claims.values())
        split = tuple(placement.split) if valid else self._split(placement.context, claims)
        return self.left_to_the_engine(self._fit(placement.context, split), claims)

    def ways_out(self, fit: Fit, free_bytes: list[int]) -> Iterator[str]:
        yield from super().ways_out(fit, free_bytes)
        for layers in range(0 if self.on_cpu else self.offloaded - 1, 0, -max(self.offloaded // 100, 1)):
            setup = replace(self.setup, options=replace(self.options, gpu_layers=layers))
            if LlamaCppLayout(setup, self.totals, self.ram).least(fit.context, free_bytes).within(free_bytes):
                yield f"put `n-gpu-layers: {layers}` in `args` to leave the rest on the CPU"
                return
