"""vLLM takes one share of each card's total, the same on all of them, and fills what is left of it with cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from ....module_utils._contract.state import SavedPlacement
from ..._types.cards import Card
from ..._types.parsers import whole_number
from ..._types.problems import GIB, gib
from ..base.layout import PROCESS_CONTEXT, Fit, Layout, Memory, ceil_div
from ..base.setup import WIDTHS, Setup
from .cache import Cache, CacheSettings
from .companion_checks import adapter_bytes
from .model import draft_layers
from .options import VllmOptions
from .support import support_of, traits_of

CONCURRENCY = 16
BATCHED_TOKENS = 4096

_HOPPER = (9, 0)
_LIBRARIES = int(0.4 * GIB)
_COLLECTIVES = int(0.4 * GIB)
_GRAPHS = GIB // 2
_ENCODER = GIB // 2
_LEAST_ACTIVATIONS = GIB  # at 16 bits; covers a first start with cold compiler caches
LEAST_OVERHEAD = _LIBRARIES + _LEAST_ACTIVATIONS
_PROCESS_RAM = GIB
_MODEST_CONTEXT = 8192  # of a model that writes no text, until its neighbours have what they can use
_SAMPLER_COPIES = 10  # of the logits, in float32


class VllmLayout(Layout):
    options: VllmOptions
    uses_p2p = True
    error = GIB

    def __init__(
        self,
        setup: Setup[VllmOptions],
        cards: Sequence[Card],
        tensor_parallel: int,
        pipeline_parallel: int,
        stage: int | None = None,
    ) -> None:
        """`stage` is the one that these cards hold, where the others are on other hosts."""
        totals = tuple(card.total for card in cards)
        super().__init__(setup, totals)
        self._newest = max(card.capability or (0, 0) for card in cards)
        self.tensor_parallel, self.pipeline_parallel = tensor_parallel, pipeline_parallel
        options = self.options
        self.concurrency = options.spec.concurrency or CONCURRENCY
        self._width = WIDTHS[setup.types.dtype or "float16"]
        self._sees = bool(self.model.part("vision").size) and not options.is_blind
        self._has_state, self._smallest = self.shape.has_state, min(totals)
        self._pinned = options.share
        if options.spec.memory:
            self._pinned = math.floor(options.spec.memory / self._smallest * 10_000) / 10_000
        here = self._stage_layers() if stage is None else [self._stage_layers()[stage]]
        self._stages = [(self._weights(layers), self._cache(layers)) for layers in here]
        self._least = cache(self._least_at)

    @property
    def fits_context_itself(self) -> bool:
        spec = self.options.spec
        return bool(self.shape.unknown and support_of(self.options.variant)) and not (spec.context or spec.spans)

    def batched_tokens(self, context: int) -> int:
        whole = self.pools or self.options.has("--no-enable-chunked-prefill")
        # vLLM warns about more than all requests could fill. A state's block, an image or a sound must fit one batch.
        plain = not (self._sees or self._has_state or self.setup.task == "transcription")
        usual = min(BATCHED_TOKENS, context * self.concurrency) if plain else BATCHED_TOKENS
        return self.options.batched_tokens or max(usual, self.concurrency, context if whole else 0)

    @property
    def block_of_state(self) -> int:
        return max(cache_.block_of_state for _, cache_ in self._stages)

    def _stage_layers(self) -> list[range]:
        """The odd layers go to the stages before the last, which also has the output."""
        stages, (each, odd) = self.pipeline_parallel, divmod(len(self.shape.layers), self.pipeline_parallel)
        sizes = [each + (stages - 1 - odd <= stage < stages - 1) for stage in range(stages)]
        return [range(sum(sizes[:stage]), sum(sizes[: stage + 1])) for stage in range(stages)]

    def _weights(self, layers: range) -> int:
        model, options = self.model, self.options
        first, last = layers.start == 0, layers.stop == len(self.shape.layers)
        in_layers = model.parts_by_layer[layers.start : layers.stop]
        parts = [others for others, _ in in_layers]
        parts += [model.part("embedding"), *model.loose_parts] if first else []
        parts += [model.part("vision")] if self._sees else []
        if last:
            tied = self.shape.tied or not model.part("output").size
            parts += [] if (tied and first) or self.pools else [model.part("embedding" if tied else "output")]
            parts += model.draft_parts() if options.uses_draft_head else []
            parts += draft.parts.values() if (draft := self.setup.companions.draft) else []
        # Each rank of data parallelism has all else, but they divide the experts among them.
        experts = sum(part.loaded(self._width) for _, part in in_layers if part.size)
        size = sum(part.loaded(self._width) for part in parts) + experts // options.data_parallel
        adapters = adapter_bytes(options, model, self.setup.companions, self._width) * len(layers)
        return max(size // self.tensor_parallel - options.offloaded, 0) + adapters // len(self.shape.layers)

    def _cache(self, numbers: range) -> Cache:
        options, shape, variant = self.options, self.shape, self.options.variant
        layers = [shape.layers[number] for number in numbers]
        if numbers.stop == len(shape.layers):
            draft = self.setup.companions.draft
            layers += draft.shape.layers if draft and not draft.shape.unknown else draft_layers(options, shape)
        overlap = variant.batches_overlap and not (self.pools or options.has("--no-async-scheduling"))
        state_type = options.value("--mamba-ssm-cache-dtype") or options.value("--mamba-cache-dtype")
        settings = CacheSettings(
            cache_type=self.setup.types.key,
            width=self._width,
            tensor_parallel=self.tensor_parallel,
            block_tokens=options.parsed("--block-size", whole_number, variant.block_tokens),
            batches_in_flight=self.pipeline_parallel + overlap,
            state_copies=self._state_copies(),
            state_width=WIDTHS.get(state_type or "", 4 if shape.state.float32 else self._width),
            draft_tokens=options.draft_tokens,
            frees_windows=not options.has("--disable-hybrid-kv-cache-manager"),
        )
        return Cache(shape.state, layers, settings)

    def _state_copies(self) -> int:
        options, variant, state = self.options, self.options.variant, self.shape.state
        is_hybrid = "attention_free" not in traits_of(variant, self.model)
        by_default = (
            variant.caches_states and is_hybrid and not (self.pools or options.has("--no-enable-prefix-caching"))
        )
        caches = by_default or options.has("--enable-prefix-caching")
        # Mamba 2 can save its state in the middle of a prompt on any card, and the delta rule from Hopper on.
        checkpoint = variant.checkpoints_states and bool(state.groups or (state.delta_rule and self._newest >= _HOPPER))
        return 1 + caches * (1 + checkpoint) + options.draft_tokens

    def _working_memory(self, context: int) -> int:
        shape = self.shape
        per_token = 3 * (shape.hidden + (shape.intermediate or 4 * shape.hidden) // self.tensor_parallel) * self._width
        sampler = _SAMPLER_COPIES * self.concurrency * shape.vocabulary * 4
        activations = max(_LEAST_ACTIVATIONS * self._width // 2, self.batched_tokens(context) * per_token, sampler)
        graphs = 0 if self.options.has("--enforce-eager") else _GRAPHS
        collectives = _COLLECTIVES * (len(self.totals) > 1 or self.options.spec.spans)
        return _LIBRARIES + activations + graphs + _ENCODER * self._sees + collectives

    def memory(self, context: int) -> Memory:
        working, found = self._working_memory(context), []
        for weights, cache_ in self._stages:
            options = cache_.request_bytes(context, self.batched_tokens(context))
            pool = max(options, cache_.least_per_sequence * self.concurrency, self.options.cache_bytes)
            repacking = int(weights * self.options.variant.repacking) if self.model.quantization else 0
            found.append(Memory(weights, options, working + repacking + pool - options))
        return max(found, key=lambda memory: memory.need)

    def _fit(self, context: int, share: float) -> Fit:
        memory, budget = self.memory(context), math.ceil(share * self._smallest)
        margin = 0 if self.on_cpu else self.options.variant.margin
        # A share that the user chose is not held to the margin, but what the model really needs is.
        floor = memory.need + margin if self._pinned else 0
        return Fit(
            context=context,
            memory=memory,
            budget=budget,
            claims=tuple(max(math.ceil(share * total), floor) + self.outside for total in self.totals),
            margin=0 if self._pinned else margin,
            starved=memory.need > budget or 0 < self.options.cache_bytes < memory.kv_cache,
            share=share,
        )

    def _least_at(self, context: int) -> Fit:
        return self._fit(context, self._pinned or (self.memory(context).need * 1000 // self._smallest + 1) / 1000)

    def least(self, context: int, free_bytes: Sequence[int]) -> Fit:
        return self._least(context)

    def in_ram(self, context: int) -> int:
        return min(self.options.offloaded * len(self.totals), sum(self.model.files.values()))

    def process_ram(self) -> int:
        """The server, the engine's core, and a worker for each of several cards, each with its own PyTorch."""
        return _PROCESS_RAM * (2 + len(self.totals) * (len(self.totals) > 1))

    def again(self, placement: SavedPlacement) -> Fit:
        return self._fit(placement.context, placement.share or 0)

    def largest_share(self, free_bytes: Sequence[int]) -> float:
        shares = ((free - self.outside - 1) / total for free, total in zip(free_bytes, self.totals, strict=True))
        return max(math.floor(min(shares) * 100) / 100, 0)

    def forced(self, least: Fit, free_bytes: Sequence[int]) -> Fit:
        return least if self._pinned else self._fit(least.context, max(self.largest_share(free_bytes), 0.01))

    def most(self, least: Fit, free_bytes: Sequence[int]) -> Fit:
        if self._pinned or self.on_cpu:
            return super().most(least, free_bytes)
        share = max(min(self.largest_share(free_bytes), self.options.variant.usual_share), least.share or 0)
        grown = super().most(least, self._fit(least.context, share).claims)
        enough = self._share_with_prefixes if self.setup.generates else self._useful_share
        return self._fit(grown.context, min(share, max(enough(grown.context), grown.share or 0)))

    def _share_with_prefixes(self, context: int) -> float:
        """Twice the cache that its requests can fill, so that earlier prompts stay beside those that run."""
        memory = self.memory(context)
        return (memory.need + memory.kv_cache * (2 * self.concurrency - 1)) * 1000 // self._smallest / 1000

    def is_near_miss(self, fit: Fit, free_bytes: Sequence[int]) -> bool:
        """vLLM's check of the user's own share against the free memory, and of a cache's own size, is no estimate."""
        taken = [math.ceil((self._pinned or 0) * total) for total in self.totals]
        has_share = all(size + self.outside <= free for size, free in zip(taken, free_bytes, strict=True))
        # It keeps to its budget, and finds out by itself whether that is enough.
        hopeful = replace(fit, starved=fit.memory.need - fit.budget > self.error)
        return has_share and not self.options.cache_bytes and super().is_near_miss(hopeful, free_bytes)

    def _useful_share(self, context: int) -> float:
        """Embedding and ranking finish each request in one batch, so they hold no more cache than two batches have."""
        memory, in_flight = self.memory(context), ceil_div(2 * self.batched_tokens(context), context)
        requests = min(in_flight, self.concurrency) if self.pools else self.concurrency
        return ((memory.need + memory.kv_cache * (requests - 1)) * 1000 // self._smallest + 1) / 1000

    def useful(self, least: Fit) -> int | None:
        if self._pinned or self.on_cpu:
            return None
        context = self.longest if self.setup.generates else max(min(self.longest, _MODEST_CONTEXT), least.context)
        return max(self._fit(context, self._useful_share(context)).claims)

    def least_free(self, fit: Fit) -> list[int]:
        return [min(fit.budget, claim - PROCESS_CONTEXT) for claim in fit.claims]

    def cache_tokens(self, fit: Fit) -> int | None:
        requests = (fit.budget - fit.memory.weights - fit.memory.overhead) / max(fit.memory.kv_cache, 1)
        return None if self.on_cpu or not fit.memory.kv_cache else int(fit.context * max(requests, 0))

    def describe_split(self, fit: Fit) -> str:
        stages = f", in a pipeline of {self.pipeline_parallel} stages" if self.pipeline_parallel > 1 else ""
        return f"tensor parallel size {self.tensor_parallel}{stages}"

    def ways_out(self, fit: Fit, free_bytes: list[int]) -> Iterator[str]:
        if self.options.cache_bytes:
            yield f"change `kv-cache-memory-bytes`, which sets the cache to {gib(self.options.cache_bytes)}"
        yield from super().ways_out(fit, free_bytes)
        most, least = self.largest_share(free_bytes), math.ceil(fit.memory.need / self._smallest * 100) / 100
        has_room = fit.memory.need + self.options.variant.margin + self.outside <= min(free_bytes)
        if self.options.share and has_room and least <= most:
            span = f"at least {least:g}" if fit.starved else f"at most {most:g}"
            yield f"set `gpu-memory-utilization` to {span} or take it out"
