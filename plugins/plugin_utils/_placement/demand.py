"""One model's claim on a host: the cards it may use, and how it would lie on any group of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._engines.choice import Setup, choose_setup
from .._hosts.cards import Card
from .._hosts.held import HeldSeat
from .._hosts.host import Host
from .._memory.layout import Fit, Layout
from .._memory.llama_cpp import LlamaCppLayout
from .._memory.vllm import VllmLayout
from .._models.model import Model
from .._problems import Findings, Problem, Refusal
from .._wishes.request import Request
from .eligible import Eligible
from .parallel import card_counts, parallel_sizes, tensor_size_of_a_stage

AIM = 8192  # the context that placement looks for
FLOOR = 1024  # and the least that it settles for

Group = tuple[Card, ...]


@dataclass(frozen=True)
class Seat:
    cards: Group
    layout: Layout
    fit: Fit


class Demand:
    def __init__(
        self,
        requests: Sequence[Request],
        model: Model,
        eligible: Eligible,
        host: Host,
        held: HeldSeat | None = None,
        *,
        unedited: bool = False,
    ) -> None:
        """`requests` has one entry for each row to try. `unedited` means that `held` was sized for this very wish."""
        self.requests, self.model, self.eligible, self.host, self.held = requests, model, eligible, host, held
        self.wish = requests[0].wish
        self.splits_freely = requests[0].row.engine == "llama_cpp"
        self._setups: dict[object, Setup | Refusal] = {}
        self._layouts: dict[object, Layout | Refusal] = {}
        self.warnings: dict[Layout, list[Problem]] = {}
        self.counts = self._counts()

        self.former_cards = self._former_cards()
        # Where it is now, if that still is what the user wants.
        self.anchor: Seat | None = None
        if held and unedited and self.former_cards and isinstance(layout := self.layout(self.former_cards), Layout):
            fit = layout.again(held)
            if layout.request.row.name == held.variant and (not fit.starved or "memory" in self.wish.ignore):
                self.anchor = Seat(self.former_cards, layout, fit)

    def _counts(self) -> list[int]:
        request, most = self.requests[0], len(self.eligible.cards)
        if self.eligible.exact or self.wish.gpu_count:
            return [most if self.eligible.exact else self.wish.gpu_count or most]
        if not self.splits_freely:
            return card_counts(request, most)
        if request.value("--split-mode") == "none":
            return [1]
        return [len(request.tensor_split)] if request.tensor_split else list(range(1, most + 1))

    def _former_cards(self) -> Group:
        uuids = self.held.claims if self.held else {}
        cards = tuple(card for card in self.eligible.cards if card.uuid in uuids)
        return cards if len(cards) == len(uuids) and len(cards) in self.counts else ()

    def goals(self, layout: Layout) -> list[int]:
        """The contexts to look for room for, best first."""
        if pinned := layout.request.wish.context:
            return [pinned]
        return sorted({min(layout.longest, AIM), min(layout.longest, FLOOR)}, reverse=True)

    def setup(self, cards: Group) -> Setup | Refusal:
        key = frozenset(card.capability for card in cards)
        if key not in self._setups:
            one_of_each = tuple({card.capability: card for card in reversed(cards)}.values())[::-1]
            try:
                self._setups[key] = choose_setup(self.requests, self.model, one_of_each, self.host)
            except Refusal as refusal:
                self._setups[key] = refusal
        return self._setups[key]

    def layout(self, cards: Group) -> Layout | Refusal:
        key = tuple((card.capability, card.total) for card in cards)
        if key not in self._layouts:
            try:
                self._layouts[key] = self._lay_out(cards)
            except Refusal as refusal:
                self._layouts[key] = refusal
        return self._layouts[key]

    def _lay_out(self, cards: Group) -> Layout:
        if isinstance(setup := self.setup(cards), Refusal):
            raise setup
        findings, totals = Findings(self.wish.name, self.wish.ignore), tuple(card.total for card in cards)
        layout: Layout
        if self.splits_freely:
            if len(split := setup.request.tensor_split or cards) != len(cards):
                raise Refusal(
                    "input", f"`tensor-split` has {len(split)} parts for {len(cards)} cards. Make them agree."
                )
            if len(cards) > 1 and setup.request.value("--split-mode") == "none":
                raise Refusal(
                    "input", f"`split-mode none` uses one card, and it has {len(cards)}. Take one of them out."
                )
            layout = LlamaCppLayout(setup, totals, self.host.cpu.total)
        elif self.wish.spans:
            hosts, tensor = self.wish.hosts, tensor_size_of_a_stage(setup.request, self.model, len(cards), findings)
            layout = VllmLayout(setup, totals, tensor, len(hosts), hosts.index(self.host.name))
        elif cards[0].is_cpu:
            layout = VllmLayout(setup, totals, setup.request.tensor_parallel or 1, setup.request.pipeline_parallel or 1)
        else:
            layout = VllmLayout(setup, totals, *parallel_sizes(setup.request, self.model, len(cards), findings))
        self.warnings[layout] = [*setup.warnings, *findings.warnings]
        return layout
