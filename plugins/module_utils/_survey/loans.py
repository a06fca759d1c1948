"""Who has the lendable cards: by a loan, or by computing there."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from .._contract.loans import Loan, Terms, last_end, read_loans, read_terms, user_name
from .._contract.paths import CARD_PEOPLE
from .._contract.survey import LendingFacts, LoanFacts
from .._gpu import nvml
from .._gpu.kernel import describe_process
from .._system.files import read_fields, read_text, write_whole

_HIERARCHIES = ("/sys/fs/cgroup", "/sys/fs/cgroup/systemd")  # the unified one, and systemd's own beside the old ones
_AFTERMATH_SECONDS = 60  # in which a job's next step still counts as that job


class Occupant(NamedTuple):
    """A process that computes on a card, and is no model's."""

    pid: int
    uid: int | None  # None where /proc hides it
    is_member: bool
    began: float
    in_container: bool = False  # one of the system's, whose account does not tell who started it


Occupants = Mapping[str, Sequence[Occupant]]  # by card


def occupants(bindings: Any, terms: Terms) -> Occupants:
    with contextlib.suppress(nvml.Unavailable), nvml.session(bindings) as session:
        ours = pids_of_models()  # before too, as one may end meanwhile
        cards = [card for card in session.cards() if card["uuid"] in (*terms.cards, *terms.honoured)]
        pids = {card["uuid"]: session.computing(card) for card in cards}
        ours |= pids_of_models()
        return {uuid: [_described(pid, terms) for pid in pids[uuid] if pid not in ours] for uuid in pids}
    return {}


def pids_of_models() -> set[int]:
    """By their cgroups, which any account can read, and where none can put a unit that is named like ours."""
    lists = (path for top in _HIERARCHIES for path in Path(top).glob("*.slice/llm-*.service/cgroup.procs"))
    return {int(pid) for path in lists for pid in read_text(path).split()}


def _described(pid: int, terms: Terms) -> Occupant:
    status = read_fields(Path(f"/proc/{pid}/status"), ":")
    gids = map(int, [*status.get("Gid", "").split(), *status.get("Groups", "").split()])
    uid = int(status["Uid"].split()[0]) if "Uid" in status else None
    ticks = read_text(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()[19:20]
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    began = booted + int(ticks[0]) / os.sysconf("SC_CLK_TCK") if ticks else 0
    in_login = "/user.slice/" in read_text(Path(f"/proc/{pid}/cgroup"))  # where any account can pose as a container
    in_container = bool(describe_process(Path("/"), pid)["container"]) and not in_login
    return Occupant(pid, uid, not set(terms.groups.values()).isdisjoint(gids), began, in_container)


def is_in_use(loan: Loan, found: Occupants) -> bool:
    """A process whose owner is hidden may be the borrower's. One that began long after the loan is no part of it."""
    latest = (loan.ended_at or time.time()) + _AFTERMATH_SECONDS
    return any(_is_borrowers(one, loan) and one.began < latest for one in found.get(loan.card, ()))


def _is_borrowers(one: Occupant, loan: Loan) -> bool:
    return one.uid in (loan.uid, None) or (one.in_container and one.began >= loan.since)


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
    people = {
        one.pid: one.is_member or any(loan.card == card and _is_borrowers(one, loan) for loan in loans)
        for card in found
        for one in found[card]
    }
    write_whole(Path(CARD_PEOPLE), json.dumps(people))
