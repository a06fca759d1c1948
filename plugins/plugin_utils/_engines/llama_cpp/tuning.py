"""What the plan chooses for llama.cpp beside the context: slots, experts in RAM, and speculation."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ....module_utils._contract.memory import ram_for_models
from ....module_utils._contract.state import SavedPlacement, Tuning
from ..._types.flags import long_flag
from ..._types.parsers import whole_number
from ..._types.problems import gib
from ..base.layout import CHAT_CONTEXT, Fit
from ..base.setup import Setup
from .layout import LlamaCppLayout
from .options import LlamaCppOptions
from .overrides import overrides_in
from .speculation import HEAD_TOKENS, SPECULATION_FLAGS, has_head
from .variants import NATIVE

SLOTS = 4  # as llama-server takes by itself
# Each batch brings the experts to the card, so prompts are read about three times as fast as with 512.
_BATCH_FOR_EXPERTS = 2048


class TunedLayout(LlamaCppLayout):
    """Its fits carry their tuning, and `as_tuned` is the layout that has it."""

    def __init__(
        self,
        setup: Setup[LlamaCppOptions],
        totals: tuple[int, ...],
        ram: int,
        slots: int = 0,
        plain: TunedLayout | None = None,
    ) -> None:
        super().__init__(setup, totals, ram, slots)
        self._plain = plain or self
        self._tuned: dict[Tuning, TunedLayout] = {Tuning(): self._plain}

    def as_tuned(self, fit: Fit) -> TunedLayout:
        return self._plain._with(fit.tuning)

    def _with(self, tuning: Tuning) -> TunedLayout:
        if tuning not in self._tuned:
            options = self.options
            if tuning.experts_in_ram:
                flags = (long_flag("n-cpu-moe", tuning.experts_in_ram),)
                batch = options.micro_batch or min(
                    options.parsed("--batch-size", whole_number, _BATCH_FOR_EXPERTS), _BATCH_FOR_EXPERTS
                )
                options = replace(options.with_flags(*flags), overrides=overrides_in(flags), micro_batch=batch)
            if tuning.speculates:
                options = options.with_flags(long_flag("spec-type", "draft-mtp"))
                options = replace(options, uses_draft_head=True, draft_tokens=HEAD_TOKENS)
            setup = replace(self.setup, options=options)
            self._tuned[tuning] = TunedLayout(setup, self.totals, self.ram, tuning.slots, self)
        return self._tuned[tuning]

    def _least_with(self, tuning: Tuning, context: int, free_bytes: Sequence[int]) -> Fit:
        fit = self._with(tuning).least(context, free_bytes)
        return replace(fit, tuning=tuning, spills=bool(tuning.experts_in_ram))

    @cached_property
    def _is_left_to_us(self) -> bool:
        """Whether no flag of the user's says where tensors go."""
        options = self.options
        is_whole = self.offloaded == self.layer_count and not options.overrides and not options.has("--no-kv-offload")
        return self.setup.generates and (self.on_cpu or (is_whole and not options.fits_itself))

    @cached_property
    def _may_add_slots(self) -> bool:
        return self._is_left_to_us and not (self.options.spec.concurrency or self.options.total_context)

    @cached_property
    def _may_speculate(self) -> bool:
        """A gain is published only for a dense model with one slot, on cards."""
        options = self.options
        is_unsaid = not (options.spec.speculation or options.adapters or options.has(*SPECULATION_FLAGS))
        suits = not (self.on_cpu or self._expert_layers) and self.concurrency == 1 and self.model.format == "gguf"
        is_ours = options.variant.source == NATIVE.source
        return self._is_left_to_us and is_unsaid and suits and is_ours and has_head(self.model)

    @cached_property
    def _expert_layers(self) -> int:
        """Up to the last one that has experts."""
        return max((n + 1 for n in range(len(self.shape.layers)) if self.model.part(f"experts.{n}").size), default=0)

    @property
    def may_spill(self) -> bool:
        has_experts = self._is_left_to_us and bool(self._expert_layers) and not self.options.tensor_split
        return not self.on_cpu and (has_experts or self.options.fits_itself)

    def spilled(self, context: int, free_bytes: Sequence[int]) -> Fit:
        if self.options.fits_itself:
            return self.left_to_the_engine(self.least(context, free_bytes), free_bytes)
        return self._least_with(Tuning(experts_in_ram=self._expert_layers), context, free_bytes)

    def most(self, least: Fit, free_bytes: Sequence[int]) -> Fit:
        aim = max(self.options.spec.context or min(self.longest, CHAT_CONTEXT), least.context)
        if least.tuning.experts_in_ram:
            return self._with_experts_back(least, aim, free_bytes)
        wanted = [Tuning(slots) for slots in range(SLOTS, 1, -1) if self._may_add_slots]
        wanted += [Tuning(speculates=True)] if self._may_speculate else []
        for tuning in wanted:
            if (fit := self._least_with(tuning, aim, free_bytes)).within(free_bytes):
                return replace(LlamaCppLayout.most(self._with(tuning), fit, free_bytes), tuning=tuning)
        return super().most(least, free_bytes)

    def _with_experts_back(self, least: Fit, aim: int, free_bytes: Sequence[int]) -> Fit:
        """The context comes first, unless the experts that it displaces would not fit the RAM."""

        def fullest(context: int) -> Fit:
            def fit_with(layers: int) -> Fit:
                return self._least_with(Tuning(experts_in_ram=layers), context, free_bytes)

            counts = range(1, least.tuning.experts_in_ram + 1)
            fewest = bisect.bisect_left(counts, True, key=lambda layers: fit_with(layers).within(free_bytes))
            return fit_with(counts[fewest]) if fewest < len(counts) else least

        context = max(min(self.as_tuned(least).longest_within(free_bytes), aim), least.context)
        fit = fullest(context)
        return fit if self.as_tuned(fit).in_ram(context) <= ram_for_models(self.ram) else fullest(least.context)

    def shrunk(self, fit: Fit, context: int) -> Fit:
        """Slots and speculation go. Its experts stay where they are."""
        tuning = Tuning(experts_in_ram=fit.tuning.experts_in_ram)
        least = LlamaCppLayout.shrunk(self._plain._with(tuning), fit, context)
        return replace(least, tuning=tuning, spills=fit.spills)

    def again(self, placement: SavedPlacement) -> Fit:
        saved = placement.tuning
        tuning = Tuning(
            saved.slots if self._may_add_slots else 0,
            saved.experts_in_ram if self.may_spill and not self.options.fits_itself else 0,
            saved.speculates and self._may_speculate,
        )
        fit = LlamaCppLayout.again(self._with(tuning), placement)
        return replace(fit, tuning=tuning, spills=fit.spills or bool(tuning.experts_in_ram))

    def describe_tuning(self, fit: Fit) -> Iterator[str]:
        if layers := fit.tuning.experts_in_ram:
            yield (
                f"the experts of {layers} of its {len(self.shape.layers)} layers stay in RAM, where it takes "
                f"{gib(self.in_ram(fit.context))}, as it does not fit the cards whole; so the RAM's speed limits its "
                f"own, and it reads prompts in batches of {self.micro_batch(fit.context)}"
            )
        if fit.tuning.speculates:
            yield "it speculates with its own head, as it is dense and has one slot; `speculation: none` turns that off"
