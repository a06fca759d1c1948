"""The gateway's records of usage. There is a file for each day in UTC, and a line for each request.

A line of version 1 has the first seven fields of today's thirteen.
"""

from __future__ import annotations

import datetime
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Sequence, Tuple

from .paths import USAGE_FOLDER

FIGURES = ("requests", "errors", "prompt_tokens", "completion_tokens", "uncounted")
_Sums = Dict[bytes, Dict[Tuple[bytes, bytes], List[int]]]  # by user, and by model and group, as they are escaped
_HUNG_UP = b"499"
_LINE = "%.3f\t%.3f\t%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%.3f\t%s\t%s\n"
_FIELDS, _FIELDS_OF_VERSION_1 = 13, 7


@dataclass
class Record:
    id: str
    user: str
    group: str | None = None
    model: str = ""
    host: str = ""
    status: int = 499  # until there is another, the client has left
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    estimated: bool = False
    queue_seconds: float = 0
    first_token_seconds: float | None = None  # like the next, since the request came
    seconds: float = 0


def day_of(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment, datetime.timezone.utc).date().isoformat()


def record_line(one: Record, ended: float) -> bytes:
    prompt, completion = ("" if count is None else count for count in (one.prompt_tokens, one.completion_tokens))
    first = "" if one.first_token_seconds is None else f"{one.first_token_seconds:.3f}"
    fields = (
        ended, one.seconds, _escaped(one.user), _escaped(one.model), one.status, prompt, completion,
        one.id, _escaped(one.group or ""), _escaped(one.host), one.queue_seconds, first, "1" if one.estimated else "",
    )  # fmt: skip
    return (_LINE % fields).encode()


def find_record(request_id: str, folder: Path = Path(USAGE_FOLDER)) -> dict[str, Any] | None:
    wanted = request_id.encode(errors="replace")
    for path in reversed(_files(folder)):
        with path.open("rb") as file:
            for fields in (line[:-1].split(b"\t") for line in file if wanted in line):
                if len(fields) == _FIELDS and fields[7] == wanted:
                    return _described(fields)
    return None


def _described(fields: Sequence[bytes]) -> dict[str, Any]:
    ended, seconds, user, model, status, prompt, completion, request_id, group, host, queue, first, estimated = fields
    return {
        "id": request_id.decode(),
        "time": float(ended),
        "user": _text(user),
        "group": _text(group),
        "model": _text(model),
        "host": _text(host),
        "status": int(status),
        "prompt_tokens": int(prompt) if prompt else None,
        "completion_tokens": int(completion) if completion else None,
        "estimated": bool(estimated),
        "queue_seconds": float(queue),
        "first_token_seconds": float(first) if first else None,
        "seconds": float(seconds),
    }


def figures_of(one: Record) -> tuple[int, ...]:
    """What it adds to each of FIGURES."""
    failed = one.status >= 400 and one.status != int(_HUNG_UP)
    is_exact = not (one.estimated or one.prompt_tokens is None or one.completion_tokens is None)
    return 1, failed, one.prompt_tokens or 0, one.completion_tokens or 0, not (failed or is_exact)


@lru_cache(maxsize=16384)
def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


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
            fields = line[:-1].split(b"\t")
            if len(fields) == _FIELDS_OF_VERSION_1:
                fields += [b""] * (_FIELDS - _FIELDS_OF_VERSION_1)
            try:
                moment, _, user, model, status, prompt, completion, _, group, _, _, _, estimated = fields
                if since and float(moment) < since:
                    continue
                tokens = int(prompt or 0), int(completion or 0)
            except ValueError:
                continue
            figures, failed = sums[user][model, group], status >= b"400" and status != _HUNG_UP
            figures[0] += 1
            figures[1] += failed
            figures[2] += tokens[0]
            figures[3] += tokens[1]
            figures[4] += not (failed or (prompt and completion and not estimated))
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
        # By the day, and whether only its end counts: the file's inode, from when, and how far it has been read.
        self._read: dict[tuple[str, bool], tuple[int, float, int, _Sums]] = {}

    def rows(self, since: float = 0) -> Iterator[dict[str, Any]]:
        """One for each day, user, group and model."""
        for day in self.days(since):
            yield from self.rows_of(day, None, since)

    def days(self, since: float) -> list[str]:
        return [path.stem for path in _files(self._folder) if path.stem >= day_of(since)]

    def rows_of(self, day: str, user: str | None, since: float = 0) -> Iterator[dict[str, Any]]:
        """Of one user, or else of all."""
        sums = self._sums(day, since if day == day_of(since) and since % 86400 else 0)
        for name in sums if user is None else sums.keys() & {_escaped(user).encode()}:
            for (model, group), figures in sums[name].items():
                names = {"day": day, "user": _text(name), "group": _text(group), "model": _text(model)}
                yield {**names, **dict(zip(FIGURES, figures))}

    def tokens_by_user(self, day: str) -> dict[str, int]:
        sums = self._sums(day, 0).items()
        return {_text(name) or "": sum(one[2] + one[3] for one in found.values()) for name, found in sums}

    def forget_before(self, day: str) -> None:
        self._read = {key: found for key, found in self._read.items() if key[0] >= day}

    def _sums(self, day: str, since: float) -> _Sums:
        path = self._folder / f"{day}.tsv"
        try:
            status = path.stat()
        except FileNotFoundError:
            return {}
        inode, start, offset, sums = self._read.get((day, bool(since))) or (0, 0, 0, {})
        if (inode, start) != (status.st_ino, since) or offset > status.st_size:
            offset, sums = 0, defaultdict(lambda: defaultdict(lambda: [0] * len(FIGURES)))
        if offset < status.st_size:
            offset = _add(path, offset, since, sums)
        self._read[day, bool(since)] = status.st_ino, since, offset, sums
        return sums


def summed(rows: Iterable[dict[str, Any]], by: Sequence[str]) -> list[dict[str, Any]]:
    totals: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        key = tuple(row[name] for name in by)
        total = totals.setdefault(key, {**dict(zip(by, key)), **dict.fromkeys(FIGURES, 0)})
        for name in FIGURES:
            total[name] += row[name]
    return [totals[key] for key in sorted(totals, key=lambda key: [part or "" for part in key])]
