"""Lent cards. Nothing here has privilege: each borrower writes a file of their own for each card.

The folder is sticky, and only the admin's groups may write in it. A file's owner is the borrower, but root's
names one. A loan with a time lasts until then, and one without lasts while its file is locked. Either ends when its
owner's right to write is taken.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import math
import os
import pwd
import secrets
import stat
import struct
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Collection, Iterable

from .._system.files import born_at, open_untrusted, read_json, write_whole
from .paths import LENDING_TERMS, LOANS
from .shapes import fits

LOCK = ".lock"  # between borrowers
# Unlike `flock`, these tell a writer's lock from a reader's, and anyone can read.
_GET_LOCK, _SET_LOCK, _LOCK_FORM = 36, 37, "hhqqi4x"
_TERMS = {"cards": [str], "honoured": [str], "groups": {str: int}, "longest": int}


@dataclass(frozen=True)
class Terms:
    cards: list[str]
    honoured: list[str]  # no longer lendable, though still lent
    groups: dict[str, int]  # their numbers
    longest: int


@dataclass(frozen=True)
class Loan:
    path: Path
    card: str
    uid: int
    since: float
    until: float | None  # None while a command runs
    is_active: bool
    owner: int  # of its file
    changed_at: float
    ended_at: float | None  # None too where its command was killed

    @property
    def user(self) -> str:
        return user_name(self.uid)


def user_name(uid: int) -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def write_terms(terms: Terms) -> None:
    stored = {"cards": terms.cards, "honoured": terms.honoured, "groups": terms.groups, "longest": terms.longest}
    write_whole(Path(LENDING_TERMS), json.dumps({"format": 1, **stored}))


def read_terms() -> Terms | None:
    stored = read_json(Path(LENDING_TERMS))
    if not fits(stored, _TERMS):
        return None
    return Terms(stored["cards"], stored["honoured"], stored["groups"], stored["longest"])


def read_loans(cards: Collection[str] | None = None) -> list[Loan]:
    """With those that have ended. The active ones come first, and of them the oldest."""
    if not (terms := read_terms()):
        return []
    valid = [card for card in (*terms.cards, *terms.honoured) if cards is None or card in cards]
    try:
        names = [name for name in os.listdir(LOANS) if name.partition(".")[0] in valid]
    except OSError:
        return []
    found = filter(None, (_read_loan(Path(LOANS, name), terms.longest) for name in names))
    return sorted(found, key=lambda loan: (not loan.is_active, loan.changed_at, loan.path))


def _read_loan(path: Path, longest: int) -> Loan | None:
    """A member may have put anything there, and can rewrite it even after leaving the group."""
    try:
        with open_untrusted(path) as file:
            status = os.fstat(file.fileno())
            stored: Any = json.loads(file.read(1024)) if stat.S_ISREG(status.st_mode) else None
            if not fits(stored, {"since": int, "until": (int, None)}):
                return None
            born = born_at(file.fileno()) or status.st_ctime
            asked = struct.pack(_LOCK_FORM, fcntl.F_RDLCK, 0, 0, 0, 0)
            is_locked = struct.unpack(_LOCK_FORM, fcntl.fcntl(file, _GET_LOCK, asked))[0] != fcntl.F_UNLCK
    except (OSError, ValueError, RecursionError):
        return None
    since = max(min(stored["since"], born), 0)
    until = None if stored["until"] is None else max(min(stored["until"], since + longest), 0)
    is_active = bool(status.st_mode & stat.S_IWUSR) and (is_locked if until is None else time.time() < until)
    uid = stored["for"] if status.st_uid == 0 and fits(stored, {"for": int}) else status.st_uid
    ended_at = (
        None if is_active else until if status.st_mode & stat.S_IWUSR else min(status.st_ctime, until or math.inf)
    )
    card = path.name.partition(".")[0]
    return Loan(path, card, uid, since, until, is_active, status.st_uid, status.st_ctime, ended_at)


def write_loan(card: str, uid: int, since: float, until: float | None) -> tuple[Path, int]:
    """Gives its file, and a descriptor that has the lock."""
    path = Path(LOANS, f"{card}.{secrets.token_hex(8)}")
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)  # until it is whole, only we can read it
    try:
        fcntl.fcntl(descriptor, _SET_LOCK, struct.pack(_LOCK_FORM, fcntl.F_WRLCK, 0, 0, 0, 0))
        os.write(
            descriptor,
            json.dumps({"format": 1, "since": int(since), "until": until and int(until), "for": uid}).encode(),
        )
        os.fchmod(descriptor, 0o644)
        if until:  # it is to outlast a power cut
            os.fsync(descriptor)
    except OSError:
        path.unlink()
        os.close(descriptor)
        raise
    return path, descriptor


def end_loan(path: Path) -> None:
    """Only one's own, so that root changes nothing that a member has put there."""
    with contextlib.suppress(FileNotFoundError), open_untrusted(path) as file:
        if (status := os.fstat(file.fileno())).st_uid == os.geteuid() and (status.st_uid or status.st_nlink == 1):
            os.fchmod(file.fileno(), 0o444)


def last_end(loans: Iterable[Loan]) -> float | None:
    """None if a command holds one of them."""
    ends = [loan.until for loan in loans]
    return None if None in ends else max(filter(None, ends), default=None)
