"""Whether `[ ]`, `[[ ]]` and `test` hold, and how sure that is."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from ..words import Note, Word
from .patterns import matches, matches_expression
from .scope import Basis, Scope, without_unset

_NUMBERS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_BINARY = ("=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef", *_NUMBERS)


class Truth(NamedTuple):
    holds: bool = True
    basis: Basis = Basis.SURE
    doubts: frozenset[Note] = frozenset()

    def opposite(self) -> Truth:
        return self._replace(holds=not self.holds)


def both(left: Truth, right: Truth) -> Truth:
    failed = [side for side in (left, right) if not side.holds]
    basis = min(side.basis for side in failed) if failed else max(left.basis, right.basis)
    return Truth(not failed, basis, left.doubts | right.doubts)


def either(left: Truth, right: Truth) -> Truth:
    return both(left.opposite(), right.opposite()).opposite()


def compared(left: Word, sign: str, right: Word, *, patterns: bool) -> Truth:
    ours, theirs = without_unset(left), without_unset(right)
    holds: bool | None = None
    if ours is None or theirs is None:
        holds = True if patterns and right.text == "*" else None
        if holds:
            return Truth(sign != "!=")
    elif sign in _NUMBERS:
        numbers = [int(text or 0) for text in (ours, theirs) if re.fullmatch(r"(-?[0-9]{1,18})?", text)]
        holds = len(numbers) == 2 and bool(patterns or (ours and theirs)) and _NUMBERS[sign](*numbers)
    elif sign == "=~":
        holds = matches_expression(ours, theirs)
    elif sign in ("=", "==", "!="):
        holds = matches(ours, theirs) if patterns else ours == theirs
        holds = holds if holds is None or sign != "!=" else not holds
    if holds is None:
        return Truth(sign == "!=", Basis.GUESS)
    return Truth(holds, Basis.UNSET if left.unknown or right.unknown else Basis.SURE)


class Test:
    def __init__(self, words: list[Word], scope: Scope, lies_beside: Callable[[Word], bool], *, patterns: bool) -> None:
        self._rest, self._scope, self._lies_beside, self._patterns = list(words), scope, lies_beside, patterns

    def outcome(self) -> Truth:
        result = self._any()
        return Truth(True, Basis.GUESS) if self._rest else result

    def _skip(self, *signs: str) -> bool:
        return bool(self._rest and self._rest[0].text in signs and self._rest.pop(0))

    def _any(self) -> Truth:
        result = self._all()
        while self._skip("||", "-o"):
            result = either(result, self._all())
        return result

    def _all(self) -> Truth:
        result = self._one()
        while self._skip("&&", "-a"):
            result = both(result, self._one())
        return result

    def _one(self) -> Truth:
        rest = self._rest
        if len(rest) > 2 and rest[1].text in _BINARY:
            return compared(rest.pop(0), rest.pop(0).text, rest.pop(0), patterns=self._patterns)
        if self._skip("!"):
            return self._one().opposite()
        if self._skip("("):
            result = self._any()
            return result if self._skip(")") else Truth(True, Basis.GUESS)
        if not rest:
            return Truth(False)
        if len(rest) > 1 and rest[0].text in _BINARY:  # an empty variable without quotes, which `[` refuses
            del rest[:2]
            return Truth(False)
        sign = rest.pop(0).text if len(rest) > 1 and re.fullmatch(r"-[a-zA-Z]", rest[0].text) else "-n"
        word = rest.pop(0)
        if sign in ("-n", "-z"):
            return compared(word, "!=" if sign == "-n" else "=", Word("", word.line), patterns=False)
        if sign == "-v":
            return Truth(True) if self._scope.get(word.text) else Truth(False, Basis.UNSET)
        if without_unset(word) == "":
            return Truth(False, Basis.UNSET if word.unknown else Basis.SURE)
        return Truth(True, Basis.SURE if sign in ("-e", "-f", "-r", "-s") and self._lies_beside(word) else Basis.GUESS)
