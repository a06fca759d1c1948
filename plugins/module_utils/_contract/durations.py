"""Spans of time as people write them, in the inventory and for `gpulab` alike."""

from __future__ import annotations

import math
import re
from fractions import Fraction

DAY = 86400
_UNITS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w wk wks week weeks",
}
_SECONDS = {word: seconds for seconds, words in _UNITS.items() for word in words.split()}
# Three digits after a comma may be thousands.
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,9}|,[0-9]{1,2})?|\.[0-9]{1,9})\s*([a-z]+)"


def seconds_in(typed: str) -> int | None:
    """Of `90s`, `1.5h`, `1h30m`, `2 days` or `1:30:00`. A part of a second counts as one, since 0 often means never."""
    text = typed.strip().lower()
    if clock := re.fullmatch(r"([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])", text):
        text = f"{clock[1]}h{clock[2]}m{clock[3]}s"
    if not re.fullmatch(rf"{_PART}(?:(?:,?\s+(?:and\s+)?)?{_PART}){{0,4}}", text):
        return None
    parts = re.findall(_PART, text)
    amounts = {_SECONDS[unit]: Fraction(amount.replace(",", ".")) for amount, unit in parts if unit in _SECONDS}
    if len(amounts) < len(parts):  # a unit is unknown, or comes twice
        return None
    return math.ceil(sum(unit * amount for unit, amount in amounts.items()))
