"""A day as people write it."""

from __future__ import annotations

import contextlib
import datetime
import re

from .._types.parsers import cannot_be
from .._types.problems import BadInput, listed

# Not `calendar.month_name`, which follows the controller's locale.
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
_YEAR, _DAY, _NUMBER, _NAME = r"(?P<y>\d{4})", r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>\d\d?)", r"(?P<m>[a-z]{3,9})"
_GAP = r"[-/., ]+"
_FORMS = (
    rf"{_YEAR}{_GAP}{_NUMBER}{_GAP}{_DAY}",
    rf"{_YEAR}(?P<m>\d\d)(?P<d>\d\d)",
    rf"{_DAY}{_GAP}{_NUMBER}{_GAP}{_YEAR}",
    rf"{_NUMBER}[-/ ]+{_DAY}[-/ ]+{_YEAR}",  # with dots, the day comes first
    rf"{_YEAR}{_GAP}{_NAME}{_GAP}{_DAY}",
    rf"{_DAY}(?: of)?{_GAP}{_NAME}{_GAP}{_YEAR}",
    rf"{_NAME}{_GAP}{_DAY}{_GAP}{_YEAR}",
)


def parse_day(key: str, value: object) -> str:
    """In ISO's form."""
    typed, readings = " ".join(str(value).lower().split()).removesuffix("."), set()
    for match in filter(None, (re.fullmatch(form, typed, re.ASCII) for form in _FORMS)):
        with contextlib.suppress(ValueError):
            readings.add(datetime.date(int(match["y"]), _month(match["m"]), int(match["d"])).isoformat())
    if not readings:
        raise BadInput(f"{cannot_be(key, value)} Give a day without a time, as in 2027-06-30.")
    if len(readings) > 1:
        raise BadInput(f"`{key}: {typed}` is ambiguous. Write {listed(sorted(readings), 'or')}.")
    return readings.pop()


def _month(typed: str) -> int:
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(typed)), None) or int(typed)
