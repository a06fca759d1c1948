"""What all formats come down to: commands made of words, each with its line."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_LONGEST = 2**16  # variables that double each other would otherwise fill the memory
_DEEPEST = 20


class Word(NamedTuple):
    text: str
    line: int
    unknown: tuple[str, ...] = ()  # what in it has no value here; it stands in the text as it was written


class Note(NamedTuple):
    line: int
    kind: str  # hazard, unresolved, secret or changed
    text: str


@dataclass(frozen=True)
class Container:
    volumes: Mapping[str, str] = field(default_factory=dict)  # the host's path by the container's
    ports: Sequence[str] | None = None  # as after `-p`; None on the host's network
    devices: Sequence[str] = ()


@dataclass(frozen=True)
class Command:
    words: Sequence[Word]
    env: Mapping[str, Word] = field(default_factory=dict)
    folder: str | None = None
    name: str | None = None
    container: Container | None = None
    conditional: bool = False


def expand(raw: str, line: int, variables: Mapping[str, Word], *, split: bool = True) -> list[Word]:
    """One word of a shell's: quotes go, and variables come in. Those outside quotes may make several words."""
    if _is_bare_json(raw):
        return [Word(raw, line)]
    words: list[Word] = []
    text, unknown, quote, quoted, at = "", list[str](), "", False, 0
    while at < len(raw):
        character, at = raw[at], at + 1
        if character in "'\"" and quote in ("", character):
            quote, quoted = "" if quote else character, True
        elif character == "\\" and quote != "'" and (not quote or raw[at : at + 1] in '$`"\\'):
            text, at = text + raw[at : at + 1], at + 1
        elif character in "$`" and quote != "'":
            value, at = _substitution(raw, at - 1, variables, 0)
            unknown += value.unknown
            first, *others = [value.text] if quote or value.unknown or not split else re.split(r"\s+", value.text)
            text += first
            for piece in others:
                words += [Word(text, line, tuple(unknown))] * bool(text)
                text, unknown = piece, []
        else:
            text += character
    return [*words, Word(text[:_LONGEST], line, tuple(unknown))] if text or quoted or not split else words


def interpolate(raw: str, line: int, variables: Mapping[str, Word]) -> Word:
    """As compose and systemd do: quotes mean nothing, and `$$` is a dollar."""
    return _interpolate(raw, variables, 0)._replace(line=line)


def _interpolate(raw: str, variables: Mapping[str, Word], depth: int) -> Word:
    text, unknown, at = "", list[str](), 0
    while (found := raw.find("$", at)) >= 0:
        text += raw[at:found]
        value, at = (
            (Word("$", 0), found + 2) if raw[found:].startswith("$$") else _substitution(raw, found, variables, depth)
        )
        text, unknown = (text + value.text)[:_LONGEST], [*unknown, *value.unknown]
    return Word(text + raw[at:], 0, tuple(unknown))


def _is_bare_json(raw: str) -> bool:
    try:
        return raw.partition("=")[2 if raw.startswith("-") else 0].startswith('{"') and bool(
            json.loads(raw[raw.index("{") :])
        )
    except (ValueError, RecursionError):
        return False


def _substitution(raw: str, start: int, variables: Mapping[str, Word], depth: int) -> tuple[Word, int]:
    """Its value, and where it ends."""
    if raw[start] == "`" or raw[start + 1 : start + 2] == "(":
        end = raw.find("`", start + 1) + 1 or len(raw) if raw[start] == "`" else _closing(raw, start + 1, "()")
        if (computed := _computed(raw[start:end], variables)) is not None:
            return Word(computed, 0), end
        return Word("$(...)", 0, ("a command's output",)), end  # not its text, which may hold a key
    if raw[start + 1 : start + 2] == "{":
        end = _closing(raw, start + 1, "{}")
        inside = raw[start + 2 : end - 1]
    elif plain := re.match(r"[A-Za-z_]\w*|[\d@*]", raw[start + 1 :]):
        end, inside = start + 1 + plain.end(), plain[0]
    else:
        return Word("$", 0), start + 1
    parts = re.fullmatch(r"(\w+|[@*])(?:(:?)([-=+?])(.*))?", inside, re.DOTALL)
    if not parts or depth > _DEEPEST:
        return Word(raw[start:end], 0, (re.split(r"[^\w${]", raw[start:end])[0].replace("{", ""),)), end
    name, colon, operator, other = parts.groups()
    value = variables.get(name)
    is_set = value is not None and bool(value.text or not colon)
    if (operator in ("-", "=") and not is_set) or (operator == "+" and is_set):
        return _interpolate(re.sub(r"""^(["'])(.*)\1$""", r"\2", other), variables, depth + 1), end
    return (Word("", 0) if operator == "+" else value or Word(f"${name}", 0, (f"${name}",))), end


def _computed(text: str, variables: Mapping[str, Word]) -> str | None:
    """Sums of products, and `seq`."""
    text = re.sub(
        r"\$?\{?\b(?!seq\b)([A-Za-z_]\w*)\}?", lambda name: variables.get(name[1], Word("?", 0)).text, text[1:]
    )
    if counted := re.fullmatch(r"\(seq (\d{1,2}) (\d{1,2})\)", text):
        return " ".join(map(str, range(int(counted[1]), int(counted[2]) + 1)))
    if not re.fullmatch(r"\(\(\d{1,9}([-+*]\d{1,9}){0,9}\)\)", text := text.replace(" ", "")):
        return None
    return str(sum(math.prod(map(int, term.split("*"))) for term in re.findall(r"-?[\d*]+", text)))


def _closing(raw: str, start: int, pair: str) -> int:
    depth = 0
    for at in range(start, len(raw)):
        depth += (raw[at] == pair[0]) - (raw[at] == pair[1])
        if not depth:
            return at + 1
    return len(raw)
