"""Takes loans and ends them. Two people never get the same card."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Collection, Iterator, Sequence

from .._contract.loans import LOCK, Loan, Terms, end_loan, read_loans, read_terms, write_loan
from .._contract.paths import LOANS
from .._survey.loans import is_in_use, occupants

_LOCK_SECONDS = 30


class LoanRefused(Exception):
    pass


@dataclass
class Taken:
    cards: list[str]
    until: float | None
    replaced: list[Path]  # the loans that it extends
    files: list[Path] = field(default_factory=list)
    descriptors: list[int] = field(default_factory=list)  # a loan without a time lasts while these are open


def terms_for_caller() -> Terms:
    if not ((terms := read_terms()) and terms.cards):
        raise LoanRefused("This host lends no cards. Its admin can allow that with `llm_lending`.")
    if os.geteuid() and not {os.getegid(), *os.getgroups()} & {*terms.groups.values()}:
        whom = f"the members of {', '.join(terms.groups)}" if terms.groups else "root"
        raise LoanRefused(f"Only {whom} can borrow cards here. After joining a group, log in again.")
    return terms


@contextlib.contextmanager
def among_borrowers(say: Callable[[str], None]) -> Iterator[None]:
    began = time.monotonic()
    with open(os.open(Path(LOANS, LOCK), os.O_WRONLY), "wb") as lock:
        while not _try_lock(lock.fileno()):
            if time.monotonic() - began > _LOCK_SECONDS:
                raise LoanRefused("Another `gpulab borrow` is stuck. Have it resumed or ended, and try again.")
            if time.monotonic() - began > 2:
                say("Waiting for another `gpulab borrow`.")
            time.sleep(0.02)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take(cards: Sequence[str], uid: int, seconds: int | None, longest: int) -> Taken:
    """Among the borrowers. An extended loan still ends `longest` after it began."""
    now = time.time()
    own = [
        loan
        for loan in read_loans(cards)
        if (loan.uid, loan.owner) == (uid, os.geteuid()) and loan.is_active and loan.until and seconds
    ]
    began = {card: min((loan.since for loan in own if loan.card == card), default=now) for card in cards}
    taken = Taken(list(cards), seconds and min(now + seconds, min(began.values()) + longest), [one.path for one in own])
    try:
        for card in cards:
            path, descriptor = write_loan(card, uid, began[card], taken.until)
            taken.files.append(path)
            taken.descriptors.append(descriptor)
    except BaseException:
        clear(taken.files)
        raise
    return taken


def is_held(taken: Taken) -> bool:
    return {loan.path for loan in read_loans(taken.cards) if loan.is_active}.issuperset(taken.files)


def clear(files: Collection[Path]) -> None:
    for path in files:
        end_loan(path)
        with contextlib.suppress(OSError):  # for one who may no longer write in the folder, root clears it
            path.unlink()


def give_back(loans: Collection[Loan], bindings: Any) -> list[Loan]:
    """Returns those whose borrowers still compute there. They stay on record, so that the models wait."""
    found = occupants(bindings, terms) if (terms := read_terms()) else {}
    in_use = [loan for loan in loans if is_in_use(loan, found)]
    for loan in loans:
        if loan in in_use and loan.owner == os.geteuid():
            end_loan(loan.path)
            continue
        if loan in in_use:  # in a file of root's, which the borrower cannot revive
            os.close(write_loan(loan.card, loan.uid, loan.since, time.time())[1])
        clear([loan.path])
    return in_use
