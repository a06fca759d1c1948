"""What root sets up from the inventory, as the lending unit starts and stops. It takes nothing from a borrower."""

from __future__ import annotations

import grp
import os
from pathlib import Path
from typing import Sequence

from .._contract.loans import LOCK, Terms, read_loans, read_terms, write_terms
from .._contract.paths import LOANS
from .._system.access_lists import allow


def set_terms(cards: Sequence[str], groups: Sequence[str], longest: int | None) -> int:
    """With no cards, nothing more can be borrowed. What is lent stays so."""
    try:
        gids = {name: grp.getgrnam(name).gr_gid for name in groups}
    except KeyError as error:
        print(f"error: {error.args[0]}. Correct `groups` in `llm_lending`.")
        return 1
    earlier, folder = read_terms(), Path(LOANS)
    folder.mkdir(mode=0o755, exist_ok=True)
    folder.chmod(0o1755)
    (folder / LOCK).unlink(missing_ok=True)  # someone who may borrow no more could have it open
    os.close(os.open(folder / LOCK, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        allow(folder / LOCK, os.W_OK, gids=set(gids.values()))
        allow(folder, os.R_OK | os.W_OK | os.X_OK, gids=set(gids.values()), others=os.R_OK | os.X_OK)
    except OSError as error:
        print(f"error: lending needs access lists on the file system of {folder}: {error.strerror}.")
        return 1
    honoured = sorted({loan.card for loan in read_loans()} - {*cards})
    write_terms(Terms(list(cards), honoured, gids, longest or (earlier.longest if earlier else 0)))
    return 0
