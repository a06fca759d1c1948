"""A model's runtime folder. It has the cause of the last failure, and root asks there for a load on demand."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Iterable, NamedTuple

from .._system.files import read_json, write_whole
from .paths import RUN_FOLDERS
from .shapes import fits

# Both ask for a first answer. After a check, the model unloads again unless a client is waiting.
CHECK, LOAD = "check", "load"
_FAILURE = "failure.json"


class Failure(NamedTuple):
    cause: str
    in_a_row: int
    time: float  # by the monotonic clock


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.failure_file = path, path / _FAILURE
        self.lent_file = path / "lent"  # a load that was asked for has not happened, for a loan

    @classmethod
    def of(cls, unit: str) -> RunFolder:
        return cls(Path(RUN_FOLDERS, unit.rpartition(".")[0]))

    def request(self, kind: str) -> None:
        """As a folder, since making one follows no link that the unit may have left."""
        self.failure_file.unlink(missing_ok=True)
        self.lent_file.unlink(missing_ok=True)
        umask = os.umask(0o022)  # after a boot the parents are new too, and all units pass through them
        try:
            (self.path / kind).mkdir(parents=True, exist_ok=True)
        finally:
            os.umask(umask)

    def requests(self) -> set[str]:
        return {kind for kind in (CHECK, LOAD) if os.path.lexists(self.path / kind)}

    def clear(self, kinds: Iterable[str]) -> None:
        for kind in kinds:
            with contextlib.suppress(FileNotFoundError):
                (self.path / kind).rmdir()

    def failure(self) -> Failure | None:
        """Of the last load."""
        stored = read_json(self.failure_file, limit=2**16)
        is_whole = fits(stored, {"cause": str, "in_a_row": int, "time": float})
        return Failure(stored["cause"], stored["in_a_row"], stored["time"]) if is_whole else None

    def note_failure(self, cause: str) -> None:
        earlier = self.failure()
        stored = {"cause": cause, "in_a_row": 1 + (earlier.in_a_row if earlier else 0), "time": time.monotonic()}
        write_whole(self.failure_file, json.dumps(stored))
