"""Files through which launchers tell each other things. A lock ends with its process, so a crash leaves none stale.

Each launcher writes only in its own runtime folder. The others see that read-only, which is enough for a lock.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any, Mapping


class OwnFile:
    def __init__(self, path: Path) -> None:
        """Whoever can open it can hold it, so its mode is not left to the unit's umask, which the inventory may set."""
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mode & 0o077:  # someone may have it open already
                path.unlink()
        self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=0)

    def lock(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def unlock(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def write(self, content: Mapping[str, Any] | None) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._file.write(json.dumps(content).encode() if content else b"")


def is_locked(path: Path, *, by_a_neighbour: bool = False) -> bool:
    """An owner's lock is exclusive, and a neighbour's is shared."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, (fcntl.LOCK_EX if by_a_neighbour else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
