"""What one model asks of a host: the cards it may use, and how it would lie on any group of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._contract.state import SavedPlacement
from .._engines import ENGINES
from .._engines.base.layout import Group, Layout, Placement
from .._engines.base.options import EngineOptions
from .._engines.base.setup import Setup
from .._model.model import Model
from .._types.host import Host
from .._types.problems import GIB, Findings, Problem, Refusal
from .eligible import Eligible
from .variants import choose_setup

AIM = 8192  # the context that placement looks for
FLOOR = 1024  # and the least that it settles for
SMALL = 3 * GIB  # of weights. Such models are packed together


class PlacementRequest:
    def __init__(
        self,
        choices: Sequence[EngineOptions],
        model: Model,
        eligible: Eligible,
        host: Host,
        saved: SavedPlacement | None = None,
        *,
        unedited: bool = False,
        other_weights: bool = False,
        deployed_variant: str | None = None,
    ) -> None:
        """`choices` has one entry for each variant to try. `unedited` means that `saved` was sized for this spec."""
        self.choices, self.model, self.eligible, self.host, self.saved = choices, model, eligible, host, saved
        self.spec, self._deployed_variant = choices[0].spec, deployed_variant
        self.engine = ENGINES[choices[0].variant.engine]
        self.took_idle_cards = False  # for its context, once all models had a place
        self.is_small = model.size <= SMALL
        self.splits_freely = self.engine.splits_freely
        self._setups: dict[object, Setup[EngineOptions] | Refusal] = {}
        self._layouts: dict[object, Layout | Refusal] = {}
        self.warnings: dict[Layout, list[Problem]] = {}
        self.counts = self._counts()

        self.former_cards, self.has_other_weights = self._former_cards(), other_weights
        # Where it is now, if that still is what the user wants.
        self.anchor: Placement | None = None
        if saved and unedited and self.former_cards and isinstance(layout := self.layout(self.former_cards), Layout):
            fit = replace(layout.again(saved), is_tight=saved.is_tight)
            is_enough = not fit.starved or (fit.is_tight and fit.memory.need - fit.budget <= layout.error)
            if layout.options.variant.name == saved.variant and (is_enough or "memory" in self.spec.ignore):
                self.anchor = Placement(self.former_cards, layout, fit)

    def _counts(self) -> list[int]:
        options, most = self.choices[0], len(self.eligible.cards)
        if self.eligible.exact or self.spec.gpu_count:
            return [most if self.eligible.exact else self.spec.gpu_count or most]
        return self.engine.card_counts(options, most)

    def _former_cards(self) -> Group:
        uuids = self.saved.claims if self.saved else {}
        cards = tuple(card for card in self.eligible.cards if card.uuid in uuids)
        return cards if len(cards) == len(uuids) and len(cards) in self.counts else ()

    def goals(self, layout: Layout) -> list[int]:
        """The contexts to look for room for, best first."""
        if pinned := layout.options.spec.context:
            return [pinned]
        return [min(layout.longest, AIM), FLOOR] if layout.longest > FLOOR else [layout.longest]

    def setup(self, cards: Group) -> Setup[EngineOptions] | Refusal:
        key = frozenset(card.capability for card in cards)
        if key not in self._setups:
            one_of_each = tuple({card.capability: card for card in reversed(cards)}.values())[::-1]
            try:
                self._setups[key] = choose_setup(
                    self.choices, self.model, one_of_each, self.host, self._deployed_variant
                )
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
        findings = Findings(self.spec.name, self.spec.ignore)
        layout: Layout = self.engine.lay_out(setup, cards, self.host, findings)
        self.warnings[layout] = [*setup.warnings, *findings.warnings]
        return layout
