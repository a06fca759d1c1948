"""Ansible works on each host in a process of its own, and several runs may go on at once."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from ...module_utils._contract.locks import holding


def our_turn(folder: Path, waiting_for: str, say: Callable[[str], None]) -> AbstractContextManager[None]:
    folder.mkdir(parents=True, exist_ok=True)
    # Not `.lock`, which earlier releases have left in such folders for anyone to open.
    return holding(folder / ".gpulab.lock", lambda holder: say(f"Waiting for {waiting_for}: {holder}"))
