"""Ansible works on each host in a process of its own, and several runs may go on at once."""

from __future__ import annotations

import stat
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from ...module_utils._contract.digest import digest
from ...module_utils._contract.locks import holding
from .build_cache import default_folder


def our_turn(folder: Path, waiting_for: str, say: Callable[[str], None]) -> AbstractContextManager[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = folder / ".gpulab.lock"  # not `.lock`, which earlier releases have left there for anyone to open
    if folder.stat().st_mode & stat.S_ISVTX:  # as in /tmp, anyone could make it first, and only we replace our files
        lock = default_folder().with_name("locks") / digest(str(folder.resolve()))
        lock.parent.mkdir(0o700, parents=True, exist_ok=True)
    return holding(lock, lambda holder: say(f"Waiting for {waiting_for}: {holder}"))
