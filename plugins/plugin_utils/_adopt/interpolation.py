"""`$NAME` and `${NAME:-default}`, as compose and Dockerfiles fill them in. Quotes mean nothing here."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .search import LaunchFinder
from .words import Word, joined, unset

_START = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?[-+?])?)", re.ASCII)


def interpolate(word: Word, variables: Mapping[str, Word], search: LaunchFinder) -> Word:
    pieces, text, at = list[Word](), word.text, 0
    while found := _START.search(text, at):
        dollar, bare, braced, sign = found.groups()
        end = _closing(text, found.end()) if braced else found.end()
        other, value = text[found.end() : end - 1], variables.get(bare or braced)
        is_set = value is not None and bool(value.text or ":" not in (sign or ""))
        if dollar:
            value = word.but("$")
        elif sign and sign[-1] != "?" and is_set == (sign[-1] == "+"):
            with search.deeper():
                value = interpolate(word.but(other), variables, search)
        elif sign and sign[-1] == "+":
            value = word.but("")
        elif value is None or (other and not sign):
            value = unset(bare or braced, word.line)
        pieces += [word.but(text[at : found.start()]), search.limited(value)]
        at = end
    return search.limited(joined([*pieces, word.but(text[at:])], word.line))


def _closing(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            return brace.end()
    return len(text) + 1
