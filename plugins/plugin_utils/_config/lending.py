"""Reads `llm_lending`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...module_utils._contract.durations import DAY
from .._types import parsers
from .._types.problems import BadInput
from .._types.spec import Selector
from .gpus import parse_selectors
from .values import parse_words

_LONGEST = 366 * DAY


@dataclass(frozen=True)
class Lending:
    groups: tuple[str, ...]
    gpus: tuple[Selector, ...] | None = None  # None for all
    longest: int = 7 * DAY


def parse_lending(key: str, value: object) -> Lending | None:
    if parsers.truth(value) is False or value == {}:
        return None
    entry = parsers.mapping(key, value, ("gpus", "groups", "longest"))
    if parsers.is_blank(entry.get("groups")):
        raise BadInput(f"`{key}` needs `groups`, as in {{groups: [research]}}. With `[]`, only root can borrow.")
    if "gpus" in entry and parsers.is_blank(entry["gpus"]):
        raise BadInput(f"`{key}.gpus` is empty. Name cards, or take it out to lend all.")
    is_all = "gpus" not in entry or str(entry["gpus"]).strip("[]' ").lower() == "all"
    if re.fullmatch(r"[\d_.]+", str(typed := entry.get("longest", "7d")).strip()):
        raise BadInput(f"`{key}.longest` needs its unit, as in 12h or 7d.")
    if (longest := parsers.seconds(f"{key}.longest", typed)) > _LONGEST:
        raise BadInput(f"`{key}.longest` can be at most a year.")
    groups = tuple(sorted(set(parse_words(f"{key}.groups", entry["groups"]))))
    return Lending(groups, None if is_all else parse_selectors(f"{key}.gpus", entry["gpus"]), longest)
