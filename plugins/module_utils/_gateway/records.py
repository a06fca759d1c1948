"""Writes the records of usage. What a full disk does not take waits in memory."""

from __future__ import annotations

import logging
import os
from collections import deque
from pathlib import Path

from .._contract.usage import Record, day_of, record_line
from .._relay import limits


class Records:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.unwritten: deque[tuple[str, bytes]] = deque()  # each with its day
        self.lost = 0
        self.fault: str | None = None

    def add(self, one: Record, now: float) -> None:
        if len(self.unwritten) >= limits.UNWRITTEN_RECORDS:
            self.lost += 1
            return
        self.unwritten.append((day_of(now), record_line(one, now)))
        if not self.fault:
            self.write()

    def write(self, most: int = 1000) -> None:
        try:
            for _ in range(min(most, len(self.unwritten))):
                self._write_first()
        except OSError as error:
            if not self.fault:
                logging.error("Records of usage wait in memory: %s.", error.strerror)
            self.fault = error.strerror
        else:
            self.fault = self.fault if self.unwritten else None

    def _write_first(self) -> None:
        day, line = self.unwritten[0]
        file = os.open(f"{self._folder}/{day}.tsv", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
        try:
            while line := line[os.write(file, line) :]:  # a disk that fills up takes part of a line
                self.unwritten[0] = day, line
        finally:
            os.close(file)
        self.unwritten.popleft()
