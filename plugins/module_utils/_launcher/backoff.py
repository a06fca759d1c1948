"""Pauses that grow while a unit keeps failing. systemd has its own only from version 254."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from .._contract.paths import FAILURE_COUNT
from .._contract.run_folder import RunFolder
from .._system.files import read_text

_FIRST, _LONGEST = 5, 60  # no longer, as a unit that is ordered after this one waits with it


def pause_after(failures: int) -> int:
    return min(_FIRST << min(failures, 8), _LONGEST)


class Backoff:
    """Kept in the unit's runtime folder, which outlives a restart. A run deletes it before it starts the unit."""

    def __init__(self) -> None:
        folder = os.environ.get("RUNTIME_DIRECTORY")
        self._file = Path(folder, FAILURE_COUNT) if folder else None
        count, _, self.engine_failure = (read_text(self._file) if self._file else "").partition(" ")
        self.failures = int(count) if count.isdigit() else 0

    @property
    def pause(self) -> int:
        return pause_after(self.failures)

    def note(self, engine_failure: str = "") -> None:
        self._write(f"{self.failures + 1} {engine_failure}")

    def forget(self) -> None:
        self.failures = 0
        self._write("")

    def show(self, cause: str | None) -> None:
        """To the agent and to `gpulab`, until the model is back."""
        if self._file:
            folder = RunFolder(self._file.parent)
            with contextlib.suppress(OSError):
                folder.note_failure(cause) if cause else folder.failure_file.unlink()

    def _write(self, text: str) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.write_text(text, encoding="utf-8")
