"""Whether a model has to keep off its cards, as someone has borrowed one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from .._contract.events import lent_text
from .._contract.loans import last_end, read_loans, read_terms
from .._contract.paths import CARD_PEOPLE
from .._survey.loans import pids_of_models
from .._system.files import read_json
from .cards import DevicesMissing, seen_cards


class Lent(Exception):
    def __init__(self, until: float | None, *, is_sure: bool = True) -> None:
        """It is not sure while only a process keeps the model off whose owner the next start of the unit will tell."""
        super().__init__(lent_text(until))
        self.until, self.is_sure = until, is_sure


def is_lendable(cards: Sequence[str]) -> bool:
    return bool((terms := read_terms()) and {*terms.cards, *terms.honoured}.intersection(cards))


def check_loans(cards: Sequence[str]) -> None:
    """Cheap enough for a model that serves."""
    if active := [loan for loan in read_loans(cards) if loan.is_active]:
        raise Lent(last_end(active))


def check_people(cards: Sequence[str], *, is_on_demand: bool) -> None:
    """Before a load. A borrower's job may outlast the loan, and a sleeping model also yields to a job without one."""
    check_loans(cards)
    terms = read_terms()
    watched = {loan.card for loan in read_loans(cards)} | set(terms.cards if terms and is_on_demand else ())
    if not watched.intersection(cards):
        return
    try:
        ours = pids_of_models()  # before too, as one may end meanwhile
        pids = {
            pid for card in seen_cards() if card["uuid"] in watched.intersection(cards) for pid in card["computing"]
        }
    except DevicesMissing:  # the load will say so
        return
    known = read_json(Path(CARD_PEOPLE))
    if found := [known.get(str(pid)) for pid in pids - ours - pids_of_models() if known.get(str(pid)) is not False]:
        raise Lent(None, is_sure=any(found))


def nudge_the_agent() -> None:
    """It looks at a unit when its runtime folder changes."""
    if folder := os.environ.get("RUNTIME_DIRECTORY"):
        os.utime(folder)
