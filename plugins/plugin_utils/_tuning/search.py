"""Finds the fastest settings in few trials, since each takes a start of the engine.

One parameter after the other is tried on top of the best so far. The winner then takes turns with the current
settings in new trials, because the time that made it the winner may have been luck.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean, median
from typing import Protocol

from ...module_utils._contract.tuning import Measured
from .._engines.base.candidates import Edit, Parameter
from .noise import LEAST_AGREEMENT, LEAST_GAIN, Noise, agreement

Edits = tuple[Edit, ...]
CURRENT: Edits = ()
_LOSER = 1.25  # times as slow as the best, at which a trial is cut short
_FAR_SLOWER = 2  # likewise for the current settings, against the winner
_TRIALS_IN_A_ROW, _MOST_PAIRS = 4, 5


class Ended(Exception):
    """There can be no further trial."""


class Bench(Protocol):
    def identity(self, edits: Edits) -> object | None:
        """Equal for edits that start the same engine. None for those that the plan discards."""

    def measure(self, edits: Edits, cut_after: float, answers_below: float, *, stress: bool = False) -> Measured: ...

    def has_time_for(self, trials: int, stressed: Edits | None) -> bool: ...


@dataclass
class Tried:
    results: list[Measured] = field(default_factory=list)
    agreement: float | None = None
    rejection: str | None = None

    @property
    def times(self) -> list[float]:
        return [one["seconds"] for one in self.results if not (one["failure"] or one["is_cut"])]

    @property
    def seconds(self) -> float:
        """At least, if each of its trials was cut short."""
        return median(self.times) if self.times else max(one["seconds"] for one in self.results)


class Tournament:
    def __init__(self, bench: Bench, parameters: Sequence[Parameter]) -> None:
        self._bench, self._parameters = bench, parameters
        self.tried: dict[Edits, Tried] = defaultdict(Tried)
        self.apart: list[Edits] = []  # they change answers
        self.winner, self.gain = CURRENT, 1.0
        self.ended: str | None = None  # why it has not tried or proved all that it would have
        self._best, self._in_a_row = CURRENT, 0
        self._seen = {bench.identity(CURRENT)}

    @property
    def noise(self) -> Noise:
        return Noise(one.times for one in self.tried.values())

    def run(self) -> None:
        try:
            self._measure(CURRENT, math.inf, math.inf)
            self._screen_all(set())
            for finalist in self._finalists():
                if self._is_proved(finalist) or not self.tried[finalist].rejection:
                    break
            self._try_apart()
        except Ended as cause:
            self.ended = str(cause)

    def _measure(self, edits: Edits, cut_after: float, answers_below: float = 0, *, stress: bool = False) -> Measured:
        result = self._bench.measure(edits, cut_after, answers_below, stress=stress)
        tried = self.tried[edits]
        tried.results.append(result)
        if result["failure"] and not edits:
            raise Ended(f"the current settings have failed. {result['failure'].rstrip('.')}")
        tried.rejection = tried.rejection or result["failure"]
        if edits and result["answers"]:
            tried.agreement = agreement(self.tried[CURRENT].results[0]["answers"], result["answers"])
            if tried.agreement < LEAST_AGREEMENT and edits not in self.apart:
                tried.rejection = f"Only {tried.agreement:.0%} of its answers agree."
        return result

    def _is_new(self, edits: Edits) -> bool:
        identity = self._bench.identity(edits)
        is_new = identity is not None and identity not in self._seen
        self._seen.add(identity)
        return is_new

    def _screen_all(self, settled: set[Edit]) -> None:
        for parameter in self._parameters:
            if not parameter.changes_answers and all(map(settled.isdisjoint, parameter.series)):
                self._screen(parameter)

    def _screen(self, parameter: Parameter) -> None:
        others = self._best
        for series in parameter.series:
            for edits in ((*others, edit) for edit in series):
                if self._bench.identity(edits) is None:
                    break
                if not self._is_new(edits):
                    continue
                if not self._bench.has_time_for(5, self._best):  # this one, and two pairs
                    self.ended = "the time was too short for all candidates"
                    return
                if not self._leads(edits):
                    break
                self._best = edits

    def _leads(self, edits: Edits) -> bool:
        best, new = self.tried[self._best], self.tried[edits]
        if self._in_a_row >= _TRIALS_IN_A_ROW and best.times and self._bench.has_time_for(6, self._best):
            self._measure(self._best, _FAR_SLOWER * best.seconds)
            self._in_a_row = 0
        self._in_a_row += 1
        self._measure(edits, _LOSER * best.seconds, best.seconds / LEAST_GAIN)
        if not self._is_faster(new, best):
            return False
        is_close = math.log(best.seconds / new.seconds) < 2 * self.noise.deviation
        if is_close and self._bench.has_time_for(6, edits):
            self._measure(self._best, _FAR_SLOWER * best.seconds)
            self._measure(edits, _LOSER * best.seconds)
        return self._is_faster(new, best)

    @staticmethod
    def _is_faster(one: Tried, other: Tried) -> bool:
        is_sound = bool(one.times) and not one.rejection and one.agreement is not None
        return is_sound and one.seconds * LEAST_GAIN < other.seconds

    def _sound(self, failed: Sequence[Edits]) -> list[Edits]:
        """What is faster than the current settings, and holds nothing that has failed. The fastest is first."""
        current = self.tried[CURRENT]
        faster = [edits for edits, one in self.tried.items() if edits and self._is_faster(one, current)]
        sound = (edits for edits in faster if not any({*bad} <= {*edits} for bad in failed))
        return sorted(sound, key=lambda edits: self.tried[edits].seconds)

    def _finalists(self) -> Iterator[Edits]:
        """After one has broken down, its edits are taken out in turn."""
        current = self.tried[CURRENT]
        failed: list[Edits] = []
        while sound := self._sound(failed):
            finalist = self._best if self._best in sound else sound[0]
            yield finalist
            failed.append(finalist)
            for rest in (tuple(one for one in finalist if one is not left_out) for left_out in finalist):
                if self._is_new(rest) and self._bench.has_time_for(5, rest):
                    self._measure(rest, current.seconds, current.seconds)
            if len(finalist) == 1:  # so it is to blame, and its speed may have hidden the gains of others
                self._best = next(iter(self._sound(failed)), CURRENT)
                self._screen_all({*self._best, *(bad[0] for bad in failed if len(bad) == 1)})

    def _is_proved(self, edits: Edits) -> bool:
        if not self._bench.has_time_for(4, edits):
            raise Ended("the time was too short to prove the fastest candidate")
        tried = self.tried[edits]
        ratios: list[float] = []
        turns: dict[Edits, list[float]] = {edits: [], CURRENT: []}  # the host may have been busier before them
        while len(ratios) < _MOST_PAIRS and (len(ratios) < 2 or self._bench.has_time_for(2, None)):
            cut_after = _FAR_SLOWER * tried.seconds
            for one in (edits, CURRENT) if len(ratios) % 2 == 0 else (CURRENT, edits):  # so that a drift cancels
                turns[one].append(self._measure(one, cut_after, stress=bool(one) and not ratios)["seconds"])
                if tried.rejection:
                    return False
            ratios.append(turns[CURRENT][-1] / turns[edits][-1])
            gain = geometric_mean(ratios)
            if len(ratios) > 1 and any(
                noise.is_beaten_by(gain, len(ratios)) for noise in (self.noise, Noise(turns.values()))
            ):
                self.winner, self.gain = edits, self.tried[CURRENT].seconds / tried.seconds
                return True
            if len(ratios) > 1 and gain < math.sqrt(LEAST_GAIN):
                break
        return False

    def _try_apart(self) -> None:
        edits = (edit for one in self._parameters if one.changes_answers for series in one.series for edit in series)
        for candidate in ((*self.winner, edit) for edit in edits):
            if self._is_new(candidate) and self._bench.has_time_for(1, None):
                self.apart.append(candidate)
                seconds = self.tried[self.winner].seconds
                self._measure(candidate, _LOSER * seconds, seconds)
