"""One model on cards of given sizes: what all engines have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....module_utils._contract.state import SavedPlacement, Tuning
from ..._types.cards import Card
from ..._types.problems import GIB, gib, listed
from .options import EngineOptions
from .setup import Setup

PROCESS_CONTEXT = GIB // 2  # what CUDA takes for each process on each card, outside any budget
CHAT_CONTEXT = 65536  # what a new chat model aims at
_CONTEXT_STEP = 256
_SPANNING_CONTEXT = 8192  # each host plans alone, and all must come to the same
_UNTOLD_CONTEXT = 4096  # for a model whose files give no limit


class Memory(NamedTuple):
    weights: int
    kv_cache: int  # for one request of the full context
    overhead: int
    further_slots: int = 0  # the part of the overhead that is their caches

    @property
    def need(self) -> int:
        return self.weights + self.kv_cache + self.overhead

    @property
    def as_shown(self) -> tuple[str, str, str]:
        """The weights, the caches of all slots, and the rest."""
        return gib(self.weights), gib(self.kv_cache + self.further_slots), gib(self.overhead - self.further_slots)


@dataclass(frozen=True)
class Fit:
    context: int
    memory: Memory  # on the fullest card
    budget: int
    claims: tuple[int, ...]  # all that it takes of each card
    margin: int = 0  # to stay free on each card; neighbours share it
    starved: bool = False  # the user's own budget is too small, whatever is free
    share: float | None = None  # of each card's total, for an engine that takes one
    split: tuple[int, ...] = ()  # layers on each card, for an engine that splits freely
    tuning: Tuning = Tuning()
    spills: bool = False  # the plan leaves some of its weights in RAM, for want of room
    is_tight: bool = False  # the estimate says no, by less than its own error

    def claims_at_most(self, free_bytes: Sequence[int]) -> bool:
        return all(claim <= free for claim, free in zip(self.claims, free_bytes, strict=True))

    def within(self, free_bytes: Sequence[int]) -> bool:
        return not self.starved and self.claims_at_most(free_bytes)


def ceil_div(number: int, step: int) -> int:
    return -(-number // step)


class Layout(ABC):
    """`free_bytes` is what the model may take of each card."""

    concurrency: int
    tensor_parallel = 1
    pipeline_parallel = 1
    error = 0  # the bytes by which the estimate may be too high on a card
    uses_p2p = False  # whether it needs peer-to-peer transfers turned off where they do not work

    def __init__(self, setup: Setup[EngineOptions], totals: tuple[int, ...]) -> None:
        self.setup, self.totals = setup, totals
        self.options, self.model, self.shape = setup.options, setup.model, setup.model.shape
        self.on_cpu = not setup.options.variant.architectures
        self.outside = 0 if self.on_cpu else PROCESS_CONTEXT
        self.pools = setup.task in ("embedding", "rerank", "classify")

    @property
    def fits_context_itself(self) -> bool:
        """Whether the engine, and not the plan, says how long the context is."""
        return False

    @property
    def longest(self) -> int:
        spec, trained = self.options.spec, self.shape.longest or _UNTOLD_CONTEXT
        return spec.context or (min(trained, _SPANNING_CONTEXT) if spec.spans else trained)

    def in_ram(self, context: int) -> int:
        """What a model on cards leaves in the host's memory."""
        return 0

    def process_ram(self) -> int:
        """What the processes of a model on cards take of the host's memory. It is a low guess."""
        return GIB // 2

    def spare_ram(self, context: int) -> int:
        """What it may fill of the host's memory as it serves, beyond what it needs to start."""
        return 0

    @abstractmethod
    def least(self, context: int, free_bytes: Sequence[int]) -> Fit:
        """The smallest claims that serve this context. They may exceed the rooms."""

    @abstractmethod
    def again(self, placement: SavedPlacement) -> Fit:
        """As it was planned before."""

    def longest_within(self, free_bytes: Sequence[int]) -> int:
        """Zero if not even one token fits."""
        low, high = 0, self.longest
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.least(middle, free_bytes).within(free_bytes) else (low, middle - 1)
        return low if low == self.longest or low < _CONTEXT_STEP else low - low % _CONTEXT_STEP

    def most(self, least: Fit, free_bytes: Sequence[int]) -> Fit:
        """The best use of rooms that hold `least`."""
        context = self.longest_within(free_bytes)
        return (
            grown
            if context > least.context and (grown := self.least(context, free_bytes)).within(free_bytes)
            else least
        )

    @property
    def may_spill(self) -> bool:
        """Whether it can leave weights in RAM and still be of use."""
        return False

    def spilled(self, context: int, free_bytes: Sequence[int]) -> Fit:
        """As `least`, with as much in RAM as may be."""
        return self.least(context, free_bytes)

    def as_tuned(self, fit: Fit) -> Layout:
        """With the flags that the fit's tuning takes."""
        return self

    def describe_tuning(self, fit: Fit) -> Iterator[str]:
        yield from ()

    def is_near_miss(self, fit: Fit, free_bytes: Sequence[int]) -> bool:
        """Whether it would fit if the estimate were as far too high as it has been seen to be."""
        return not self.on_cpu and fit.within([free + self.error for free in free_bytes])

    def shrunk(self, fit: Fit, context: int) -> Fit:
        """The smallest claims for a shorter context, with every layer staying where it is."""
        return self.least(context, fit.claims)

    def forced(self, least: Fit, free_bytes: Sequence[int]) -> Fit:
        """For `ignore: [memory]`: what to ask of the engine although the estimate says no."""
        return least

    def least_free(self, fit: Fit) -> list[int]:
        """By card, the free bytes without which the engine is sure to fail."""
        return [claim - PROCESS_CONTEXT - fit.memory.overhead for claim in fit.claims]

    def cache_tokens(self, fit: Fit) -> int | None:
        return fit.context * self.concurrency

    def requests_at_once(self, fit: Fit) -> int | None:
        """Of the full context."""
        tokens = self.cache_tokens(fit)
        return None if tokens is None else tokens // fit.context

    def useful(self, least: Fit) -> int | None:
        """The claim on a card beyond which more memory would lie idle. None if `most` stops there by itself."""
        return None

    def describe_split(self, fit: Fit) -> str:
        """For a model on several cards."""
        return f"its layers are split {listed(fit.split)}"

    def ways_out(self, fit: Fit, free_bytes: list[int]) -> Iterator[str]:
        """What the user could change in the budget or the engine's flags, where it does not fit."""
        if self.options.spec.memory:
            yield "change `memory`, or take it out"


Group = tuple[Card, ...]


@dataclass(frozen=True)
class Placement:
    cards: Group
    layout: Layout
    fit: Fit

    @property
    def options(self) -> EngineOptions:
        return self.layout.options

    def claim_on(self, card: Card) -> int:
        return self.fit.claims[self.cards.index(card)]

    @property
    def held_in_ram(self) -> int:
        """Its weights and caches there."""
        return self.fit.claims[0] if self.layout.on_cpu else self.layout.in_ram(self.fit.context)

    @property
    def ram(self) -> int:
        return self.held_in_ram + (0 if self.layout.on_cpu else self.layout.process_ram())
