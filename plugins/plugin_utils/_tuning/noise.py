"""Tells a gain from noise, and answers that agree from those that do not."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from statistics import fmean

LEAST_GAIN = 1.03
LEAST_AGREEMENT = 0.5  # near ties fall either way with other kernels, and all that follows then differs
_LEAST_NOISE = 0.01  # a few times can agree better than that by chance
# Student's t that chance exceeds once in two hundred, by degrees of freedom.
_T = (63.66, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.25, 3.169)


class Noise:
    """From the times of settings that were measured more than once, each time in a new start."""

    def __init__(self, groups: Iterable[Sequence[float]]) -> None:
        logs = [list(map(math.log, group)) for group in groups if len(group) > 1]
        self._freedom = sum(len(group) - 1 for group in logs)
        squares = sum((value - fmean(group)) ** 2 for group in logs for value in group)
        self.deviation = math.sqrt(squares / self._freedom) if self._freedom else 0.0

    def is_beaten_by(self, gain: float, pairs: int) -> bool:
        if not self._freedom or gain < LEAST_GAIN:
            return False
        return math.log(gain) > _T[min(self._freedom, len(_T)) - 1] * max(self.deviation, _LEAST_NOISE) * math.sqrt(
            2 / pairs
        )


def _common(one: str, other: str) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, one, other))))


def agreement(expected: Sequence[str], given: Sequence[str]) -> float:
    """The mean share of an answer that is the same, from its beginning."""
    shares = [
        _common(one, other) / max(len(one), len(other)) if one or other else 1
        for one, other in zip(expected, given, strict=False)
    ]
    return fmean(shares) if shares else 0
