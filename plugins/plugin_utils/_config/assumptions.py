"""The variables that describe a host which is not there."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._types import parsers
from .._types.catalogue import CardKind, known_card
from .._types.problems import BadInput, listed
from .._types.spec import CARD_LIMIT
from .values import parse_words

_CARD_KEYS = ("name", "memory", "compute_capability")
_TIMES = r"\s*[xX\N{MULTIPLICATION SIGN}*]\s*"


def parse_cards(key: str, value: object) -> tuple[CardKind, ...]:
    items = value if isinstance(value, list) else [value]
    counted = []
    for item in items[: CARD_LIMIT + 1]:
        if isinstance(item, Mapping):
            counted.append(_own_card(key, item))
        else:
            counted += [_counted(key, word) for word in parse_words(key, item)[: CARD_LIMIT + 1]]
    if sum(count for count, _ in counted) > CARD_LIMIT:
        raise BadInput(f"`{key}` has too many cards. The limit is {CARD_LIMIT} a host.")
    return tuple(kind for count, kind in counted for _ in range(count))


def _counted(key: str, word: str) -> tuple[int, CardKind]:
    before = re.fullmatch(rf"(?P<count>\d{{1,3}}){_TIMES}(?P<name>.+)", word)
    match = before or re.fullmatch(rf"(?P<name>.+?)(?<!RT|rt){_TIMES}(?P<count>\d{{1,2}})", word)
    if not match:
        return 1, known_card(word)
    return parsers.whole_number(key, match["count"]), known_card(match["name"])


def _own_card(key: str, item: object) -> tuple[int, CardKind]:
    entry = parsers.mapping(key, item, (*_CARD_KEYS, "count"))
    if missing := [f"`{name}`" for name in _CARD_KEYS if name not in entry]:
        example = "{name: L4, memory: 22GiB, compute_capability: 8.9}"
        raise BadInput(f"A card in `{key}` lacks {listed(missing)}. Write it as in {example}.")
    typed = str(entry["compute_capability"]).strip()
    if not (match := re.fullmatch(r"([1-9]\d?)\.(\d)|(?:sm_?)?([3-9]|1\d)(\d)|([3-9]|1\d)", typed)):
        raise BadInput(f"{parsers.cannot_be(f'{key}.compute_capability', typed)} Write it as in 8.9.")
    major, minor, *_ = [*(int(part) for part in match.groups() if part), 0]
    name, memory = parsers.text(f"{key}.name", str(entry["name"])), parsers.size(f"{key}.memory", entry["memory"])
    return parsers.whole_number(f"{key}.count", entry.get("count", 1)), CardKind(name, (major, minor), memory)


def parse_driver(key: str, value: object) -> str:
    if not (match := re.fullmatch(r"[rR]?([1-9]\d\d(?:\.\d{1,3}){0,2})", str(value).strip())):
        raise BadInput(f"{parsers.cannot_be(key, value)} Name a branch or a version, as in 570 or 570.195.03.")
    return match[1]
