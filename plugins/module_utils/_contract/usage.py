"""The gateway's records of usage. There is a file for each day in UTC, and a line for each request."""

from __future__ import annotations

import datetime
import json
import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Sequence

from .paths import USAGE_FOLDER

FIGURES = ("requests", "errors", "prompt_tokens", "completion_tokens", "uncounted")
_Sums = Dict[bytes, Dict[bytes, List[int]]]  # by user and model, as they are escaped
_HUNG_UP = b"499"


def day_of(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment, datetime.timezone.utc).date().isoformat()


def record_line(
    moment: float, seconds: float, user: str, model: str, status: int, prompt: int | None, completion: int | None
) -> bytes:
    counts = (b"" if count is None else b"%d" % count for count in (status, prompt, completion))
    return b"\t".join([b"%.3f\t%.3f" % (moment, seconds), _escaped(user), _escaped(model), *counts]) + b"\n"


def _escaped(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.match("????-??-??.tsv"))


def prune(days: int, folder: Path = Path(USAGE_FOLDER)) -> None:
    for path in _files(folder):
        if path.stem < day_of(time.time() - days * 86400):
            path.unlink()


def _add(path: Path, offset: int, since: float, sums: _Sums) -> int:
    """Returns how far it has read. A line that a full disk has cut short is passed over."""
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if line[-1] != 10:  # it is still being written
                break
            offset += len(line)
            try:
                moment, _, user, model, status, prompt, completion = line[:-1].split(b"\t")
                if since and float(moment) < since:
                    continue
                tokens = int(prompt or 0), int(completion or 0)
            except ValueError:
                continue
            figures, failed = sums[user][model], status >= b"400" and status != _HUNG_UP
            figures[0] += 1
            figures[1] += failed
            figures[2] += tokens[0]
            figures[3] += tokens[1]
            figures[4] += not (failed or (prompt and completion))
    return offset


@lru_cache(maxsize=8192)
def _text(escaped: bytes) -> str | None:
    try:
        return str(json.loads(b'"' + escaped + b'"')) or None
    except ValueError:
        return None


class Usage:
    """It reads each line once, however often it is asked."""

    def __init__(self, folder: Path = Path(USAGE_FOLDER)) -> None:
        self._folder = folder
        self._read: dict[tuple[str, float], tuple[int, int, _Sums]] = {}  # with the file's inode, and how far

    def rows(self, since: float = 0) -> Iterator[dict[str, Any]]:
        """One for each day, user and model."""
        first = day_of(since)
        for day in (path.stem for path in _files(self._folder) if path.stem >= first):
            yield from self.rows_of(day, None, since if day == first and since % 86400 else 0)

    def rows_of(self, day: str, user: str | None, since: float = 0) -> Iterator[dict[str, Any]]:
        """Of one user, or else of all."""
        sums = self._sums(day, since)
        for name in sums if user is None else sums.keys() & {_escaped(user)}:
            for model, figures in sums[name].items():
                yield {"day": day, "user": _text(name), "model": _text(model), **dict(zip(FIGURES, figures))}

    def forget_before(self, day: str) -> None:
        self._read = {key: found for key, found in self._read.items() if key[0] >= day}

    def _sums(self, day: str, since: float) -> _Sums:
        path = self._folder / f"{day}.tsv"
        try:
            status = path.stat()
        except FileNotFoundError:
            return {}
        inode, offset, sums = self._read.get((day, since)) or (0, 0, {})
        if inode != status.st_ino or offset > status.st_size:
            offset, sums = 0, defaultdict(lambda: defaultdict(lambda: [0] * len(FIGURES)))
        if offset < status.st_size:
            offset = _add(path, offset, since, sums)
        self._read[day, since] = status.st_ino, offset, sums
        return sums


def summed(rows: Iterable[dict[str, Any]], by: Sequence[str]) -> list[dict[str, Any]]:
    totals: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        key = tuple(row[name] for name in by)
        total = totals.setdefault(key, {**dict(zip(by, key)), **dict.fromkeys(FIGURES, 0)})
        for name in FIGURES:
            total[name] += row[name]
    return [totals[key] for key in sorted(totals, key=lambda key: [part or "" for part in key])]
