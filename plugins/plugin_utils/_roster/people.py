"""The people in a roster, and their settings. No message shows a key."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._config.users import USER_KEYS, USER_LIMIT, parse_user
from .._types.problems import BadInput, did_you_mean
from .._types.secrecy import shown
from .table import read_table

_KEYS = ("key", "key_sha256")
# To pass over such a column would make keys without the limit that it was meant to set.
_MEANT = {
    "budget": "tokens_per_day", "quota": "tokens_per_day", "tokens": "tokens_per_day", "limit": "tokens_per_day",
    "expiry": "expires", "expiration": "expires", "until": "expires", "rpm": "requests_per_minute",
}  # fmt: skip
_TOTAL = r"(?i)(grand )?(totals?|sum|summe|gesamt|ergebnis):?"  # a spreadsheet's last row
_SWITCHES = ("admin", "shares_cache", "metrics_only")
_TRUTHS = {
    **dict.fromkeys(("1", "x", "y", "wahr", "vrai", "verdadero"), "true"),
    **dict.fromkeys(("0", "n", "falsch", "faux", "falso"), "false"),
}


@dataclass(frozen=True)
class Person:
    name: str
    key_sha256: str | None  # if the roster gives their key
    settings: dict[str, Any]


@dataclass(frozen=True)
class Roster:
    people: list[Person]
    settings: list[str]  # those that it has a column for
    ignored: list[str]  # its other columns


def read_roster(path: Path) -> Roster:
    table = read_table(path)
    if len(table.rows) > USER_LIMIT:
        raise BadInput(f"{path} has {len(table.rows)} people. The limit is {USER_LIMIT}.")
    for column in filter(None, table.columns):
        _check_column(column, table.columns, path)
    people = []
    lines: dict[str, int] = {}
    for line, cells in table.rows.items():
        if re.fullmatch(_TOTAL, "".join(cells[:1])) and line == max(table.rows):
            continue
        try:
            people.append(person := _person(table.columns, cells))
            if person.name in lines:
                raise BadInput(f"That name is in line {lines[person.name]} too. Give each person a name of their own.")
        except BadInput as mistake:
            raise BadInput(f"Line {line} of {path}: {mistake.message}") from None
        lines[person.name] = line
    if len(set(given := [person.key_sha256 for person in people if person.key_sha256])) < len(given):
        raise BadInput(f"In {path}, two people have the same key. Give each their own, or leave the cells empty.")
    if not people:
        raise BadInput(f"{path} has no people below its head.")
    settings = [column for column in table.columns if column in USER_KEYS and column not in ("name", *_KEYS)]
    return Roster(people, settings, [shown(column) for column in table.columns if column and column not in USER_KEYS])


def _check_column(column: str, columns: list[str], path: Path) -> None:
    if column in USER_KEYS:
        if columns.count(column) > 1:
            raise BadInput(f"{path} has two columns `{column}`. Take one out.")
        return
    missing = [key for key in USER_KEYS if key not in columns]
    meant = next((_MEANT[word] for word in re.findall("[a-z]+", column) if _MEANT.get(word) in missing), None)
    if hint := f" Did you mean `{meant}`?" if meant else did_you_mean(column, missing, 0.8):
        raise BadInput(f"In {path}, the column `{shown(column)}` is no setting of a user.{hint} Rename it.")


def _person(columns: list[str], cells: list[str]) -> Person:
    if any(cells[len(columns) :]):
        raise BadInput("It has more cells than the head. Put quotes around a value that has a comma in it.")
    entry = {key: _value(key, cell) for key, cell in zip(columns, cells, strict=False) if key in USER_KEYS and cell}
    has_key = any(key in entry for key in _KEYS)
    user = parse_user(entry if has_key else {**entry, "key": "none-yet"})
    return Person(user.name, user.key_sha256 if has_key else None, dict(user.settings))


def _value(key: str, cell: str) -> str:
    if key == "models":
        return re.sub(r"[;|\r\n]", ",", cell)
    if key == "expires":  # a spreadsheet's day is its midnight
        return re.sub(r"(?i)[ t](?:0?0:00(?::00)?z?|12:00(?::00)? ?am)$", "", cell)
    if key in ("max_requests", "requests_per_minute"):
        if re.fullmatch(r"\d+\.\d{3}", cell):
            raise BadInput(f"`{key}: {cell}` is ambiguous. Write the number without a dot.")
        return re.sub(r"(?<=\d)[, '](?=\d{3}\b)|,0{1,2}$", "", cell)
    return _TRUTHS.get(cell.lower(), cell) if key in _SWITCHES else cell
