"""One model on cards of given sizes: what both engines have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._engines.advice import task_of
from .._engines.choice import Setup
from .._hosts.held import HeldSeat
from .._problems import GIB

PROCESS_CONTEXT = GIB // 2  # what CUDA takes for each process on each card, outside any budget
_CONTEXT_STEP = 256
_SPANNING_CONTEXT = 8192  # each host plans alone, and all must come to the same
_UNTOLD_CONTEXT = 4096  # for a model whose files give no limit


class Memory(NamedTuple):
    weights: int
    kv_cache: int  # for one request of the full context
    overhead: int

    @property
    def need(self) -> int:
        return self.weights + self.kv_cache + self.overhead


@dataclass(frozen=True)
class Fit:
    context: int
    memory: Memory  # on the fullest card
    budget: int
    claims: tuple[int, ...]  # all that it takes of each card
    margin: int = 0  # to stay free on each card; neighbours share it
    starved: bool = False  # the user's own budget is too small, whatever is free
    share: float | None = None  # vLLM's utilization
    split: tuple[int, ...] = ()  # llama.cpp's layers on each card

    def claims_at_most(self, rooms: Sequence[int]) -> bool:
        return all(claim <= room for claim, room in zip(self.claims, rooms, strict=True))

    def within(self, rooms: Sequence[int]) -> bool:
        return not self.starved and self.claims_at_most(rooms)


def ceil_div(number: int, step: int) -> int:
    return -(-number // step)


class Layout(ABC):
    """`rooms` is what the model may take of each card."""

    concurrency: int
    tensor_parallel = 1
    pipeline_parallel = 1

    def __init__(self, setup: Setup, totals: tuple[int, ...]) -> None:
        self.setup, self.totals = setup, totals
        self.request, self.model, self.shape = setup.request, setup.model, setup.model.shape
        self.on_cpu = not setup.request.row.architectures
        self.outside = 0 if self.on_cpu else PROCESS_CONTEXT
        self.pools = task_of(setup) in ("embedding", "rerank")

    @property
    def longest(self) -> int:
        wish, trained = self.request.wish, self.shape.longest or _UNTOLD_CONTEXT
        return wish.context or (min(trained, _SPANNING_CONTEXT) if wish.spans else trained)

    @abstractmethod
    def in_ram(self, context: int) -> int:
        """What a model on cards leaves in the host's memory."""

    @abstractmethod
    def least(self, context: int, rooms: Sequence[int]) -> Fit:
        """The smallest claims that serve this context. They may exceed the rooms."""

    @abstractmethod
    def again(self, seat: HeldSeat) -> Fit:
        """As it was planned before."""

    def longest_within(self, rooms: Sequence[int]) -> int:
        """Zero if not even one token fits."""
        low, high = 0, self.longest
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.least(middle, rooms).within(rooms) else (low, middle - 1)
        return low if low == self.longest or low < _CONTEXT_STEP else low - low % _CONTEXT_STEP

    def most(self, least: Fit, rooms: Sequence[int]) -> Fit:
        """The best use of rooms that hold `least`."""
        context = self.longest_within(rooms)
        return grown if context > least.context and (grown := self.least(context, rooms)).within(rooms) else least

    def shrunk(self, fit: Fit, context: int) -> Fit:
        """The smallest claims for a shorter context, with every layer staying where it is."""
        return self.least(context, fit.claims)

    def forced(self, least: Fit, rooms: Sequence[int]) -> Fit:
        """For `ignore: [memory]`: what to ask of the engine although the estimate says no."""
        return least
