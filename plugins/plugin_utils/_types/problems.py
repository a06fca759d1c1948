"""What the plan has to say against an inventory, and the arithmetic in its messages."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from .secrecy import without_keys

MIB = 2**20
GIB = 2**30
CHECKS = (
    "input", "host", "driver", "cards", "engine", "dtype", "quantization", "parallelism", "memory", "weights", "port",
    "exposure",
)  # fmt: skip


@dataclass(frozen=True)
class Problem:
    model: str | None
    check: str
    severity: Literal["error", "warning"]
    message: str
    lack: int | None = None  # bytes on a card, for a model that does not fit


def error(model: str | None, check: str, message: str, lack: int | None = None) -> Problem:
    return Problem(model, check, "error", without_keys(message), lack)


def warning(model: str | None, check: str, message: str) -> Problem:
    return Problem(model, check, "warning", without_keys(message))


class Refusal(Exception):
    """A sure failure. The message names the cause and the fix."""

    def __init__(self, check: str, message: str, lack: int | None = None) -> None:
        self.check = check
        self.lack = lack
        self.message = without_keys(message)
        super().__init__(self.message)


class BadInput(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__("input", message)


def gib(size: float) -> str:
    return f"{size / GIB:.2f} GiB"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(items: Iterable[object], last: str = "and") -> str:
    *others, final = [str(item) for item in items] or ["none"]
    return f"{', '.join(others)} {last} {final}" if others else final


def some(names: Collection[str], most: int = 6) -> str:
    shown = sorted(names)
    return listed(shown if len(shown) <= most else [*shown[: most - 1], f"{len(shown) - most + 1} more"])


def did_you_mean(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    close = difflib.get_close_matches(typed, list(known), n=1, cutoff=cutoff)
    return f" Did you mean `{close[0]}`?" if close else ""


class Findings:
    """Collects one model's warnings. A refusal ends the attempt, unless the user ignores its check."""

    def __init__(self, model: str, ignored: frozenset[str] = frozenset()) -> None:
        self._model = model
        self._ignored = ignored
        self.warnings: list[Problem] = []

    def warn(self, check: str, message: str) -> None:
        self.warnings.append(warning(self._model, check, message))

    def refuse(self, check: str, message: str, lack: int | None = None) -> None:
        if check not in self._ignored:
            raise Refusal(check, message, lack)
        self.warn(check, message)
