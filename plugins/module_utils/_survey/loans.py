"""Who has the lendable cards: by a loan, or by computing there."""

from __future__ import annotations

import contextlib
import json
import time
from pathlib import Path
from typing import Any, Collection, Iterator, Mapping, NamedTuple, Sequence

from .._contract.loans import Loan, Terms, last_end, read_loans, read_terms, user_name
from .._contract.paths import CARD_PEOPLE, is_model_unit
from .._contract.survey import LendingFacts, LoanFacts
from .._gpu import kernel, nvml
from .._system.files import read_fields, write_whole


class Occupant(NamedTuple):
    """A process that computes on a card, and is no model's."""

    pid: int
    uid: int | None  # None where /proc hides it
    is_member: bool


Occupants = Mapping[str, Sequence[Occupant]]  # by card


def occupants(bindings: Any, terms: Terms) -> Occupants:
    with contextlib.suppress(nvml.Unavailable), nvml.session(bindings) as session:
        cards = [card for card in session.cards() if card["uuid"] in (*terms.cards, *terms.honoured)]
        return {card["uuid"]: list(_described(session.computing(card), terms)) for card in cards}
    return {}


def _described(pids: Collection[int], terms: Terms) -> Iterator[Occupant]:
    for pid in pids:
        if not is_model_unit(kernel.describe_process(Path("/"), pid)["unit"] or ""):
            status = read_fields(Path(f"/proc/{pid}/status"), ":")
            gids = map(int, [*status.get("Gid", "").split(), *status.get("Groups", "").split()])
            uid = int(status["Uid"].split()[0]) if "Uid" in status else None
            yield Occupant(pid, uid, not set(terms.groups.values()).isdisjoint(gids))


def is_in_use(loan: Loan, found: Occupants) -> bool:
    return any(one.uid == loan.uid for one in found.get(loan.card, ()))


def describe(bindings: Any) -> LendingFacts:
    if not (terms := read_terms()):
        return {"loans": {}, "in_use": {}}
    found, loans = occupants(bindings, terms), read_loans()
    holding = [loan for loan in loans if loan.is_active or is_in_use(loan, found)]
    members = {card: {user_name(one.uid or 0) for one in found.get(card, ()) if one.is_member} for card in terms.cards}
    return {
        "loans": {loan.card: _facts(loan, holding, terms) for loan in reversed(holding)},
        "in_use": {card: sorted(names) for card, names in members.items() if names},
    }


def _facts(loan: Loan, others: Sequence[Loan], terms: Terms) -> LoanFacts:
    """A command may run within its owner's loan with a time."""
    own = [one for one in others if (one.card, one.uid, one.is_active) == (loan.card, loan.uid, loan.is_active)]
    overdue = not loan.is_active or time.time() > loan.since + terms.longest
    until = last_end(own)
    return {
        "user": loan.user,
        "until": until and (until if loan.is_active else min(until, time.time())),
        "overdue": overdue,
    }


def note_for_launchers(bindings: Any) -> None:
    """As root, before a model starts. Its unit cannot see whose a process is. Loans that are over are cleared away."""
    if not (terms := read_terms()):
        return
    loans, found = read_loans(), occupants(bindings, terms)
    for loan in loans if found else ():
        if not (loan.is_active or is_in_use(loan, found)):
            loan.path.unlink(missing_ok=True)
    borrowers = {(loan.card, loan.uid) for loan in loans}
    people = {one.pid: one.is_member or (card, one.uid) in borrowers for card in found for one in found[card]}
    write_whole(Path(CARD_PEOPLE), json.dumps(people))
