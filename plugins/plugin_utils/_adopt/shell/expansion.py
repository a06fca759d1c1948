"""One word of a shell's: quotes go, and variables come in."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._engines.base.adopter import whole_number
from ..escapes import unescape
from ..search import LaunchFinder
from ..words import OUTPUT, Line, Word, joined, part_of, unset
from .arithmetic import calculate
from .outputs import output_of
from .patterns import edited
from .scope import Scope, without_unset
from .syntax import closing, tokens

_PARAMETER = re.compile(r"([#!]?)([A-Za-z_]\w*|[0-9]+|[@*#?!$])(?:\[((?:[^\[\]]|\[[^\]]*\])*)\])?(.*)", re.DOTALL)
_WHOLE_ARRAY = re.compile(r'"\$(?:\{(\w+)\[@\]\}|@|\{@\})"')


class _Piece(NamedTuple):
    word: Word
    kind: str  # quoted, typed, split (at spaces), or next (an array's next element begins)


class Expansion:
    def __init__(self, scope: Scope, search: LaunchFinder, line: Line) -> None:
        self._scope, self._search, self._line = scope, search, line

    def words(self, raw: str) -> list[Word]:
        if _is_bare_json(raw):
            return [Word(raw, self._line)]
        if (array := _WHOLE_ARRAY.fullmatch(raw)) and (elements := self._array(array[1] or "@")) is not None:
            return list(elements.values())  # each with its own line
        return [word for choice in self._braces(raw) for word in self._fields(choice)]

    def word(self, raw: str) -> Word:
        """As after `NAME=`, where nothing is split."""
        return Word(raw, self._line) if _is_bare_json(raw) else self._join(self._pieces(raw))

    def document(self, raw: str) -> Word:
        return self._join(self._pieces(raw.replace("\\\n", ""), quoted=True, has_quotes=False))

    def pattern(self, raw: str) -> Word:
        pieces = self._pieces(raw)
        return joined((w.but(glob.escape(w.text)) if kind == "quoted" else w for w, kind in pieces), self._line)

    def number(self, raw: str) -> int | None:
        return calculate(self._join(self._pieces(raw)), self._scope)

    def index(self, name: str, raw: str) -> str | None:
        if name in self._scope.associative:
            return None if (key := self.word(raw)).unknown else key.text
        number = self.number(raw)
        return None if number is None else str(number + len(self._scope.variables.get(name, {})) * (number < 0))

    def _join(self, pieces: Iterator[_Piece]) -> Word:
        words = (word.but(" ") if kind == "next" else word for word, kind in pieces)
        return self._search.limited(joined(words, self._line))

    def _braces(self, raw: str) -> list[str]:
        found = re.fullmatch(r"([\w./:=-]*)\{(?:([0-9]{1,5})\.\.([0-9]{1,5})|([\w.-]+(?:,[\w.-]+)+))\}(.*)", raw)
        if not found:
            return [raw]
        before, first, last, listing, after = found.groups()
        step = 1 if listing or int(first) <= int(last) else -1
        choices = listing.split(",") if listing else range(int(first), int(last) + step, step)
        self._search.spend(len(choices))
        return [f"{before}{choice}{rest}" for choice in choices for rest in self._braces(after)]

    def _fields(self, raw: str) -> list[Word]:
        separators = given.text if (given := self._scope.get("IFS")) else " \t\n"
        fields: list[list[Word]] = [[]]
        for word, kind in self._pieces(raw):
            if kind == "next":
                fields.append([])
            elif kind == "split" and separators:
                first, *others = [part_of(word, text) for text in re.split(f"[{re.escape(separators)}]", word.text)]
                if first.text:
                    fields[-1].append(first)
                fields += [[other] if other.text else [] for other in others]
            else:
                fields[-1].append(word)
        self._search.spend(len(fields) >> 2)
        return [self._search.limited(joined(field, self._line)) for field in fields if field]

    def _pieces(self, raw: str, *, quoted: bool = False, has_quotes: bool = True) -> Iterator[_Piece]:
        at = 0
        while at < len(raw):
            character, end = raw[at], at + 1
            text, kind = character, "quoted" if quoted else "typed"
            if character == '"' and has_quotes:
                end = closing(raw, at)
                text, kind = "", "quoted"
                inside = raw[at + 1 : end - (raw[end - 1] == '"')]
                yield from self._pieces(inside, quoted=True)
                kind = kind if not re.fullmatch(r"\$@|\$\{(@|\w+\[@\]).*\}", inside) else ""
            elif character == "'" and not quoted:
                end = closing(raw, at)
                text, kind = raw[at + 1 : end].removesuffix("'"), "quoted"
            elif not quoted and (escaped := re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL).match(raw, at)):
                text, kind, end = unescape(escaped[1]), "quoted", escaped.end()
            elif character == "\\" and (not quoted or raw[end : end + 1] in "$`\\" + ('"}' if has_quotes else "")):
                text, kind, end = raw[end : end + 1], "quoted", end + 1
            elif character in "$`" and (end := _end_of_substitution(raw, at)) > at + 1:
                kind = ""
                yield from self._substitution(raw[at:end], quoted)
            elif plain := re.compile(r"[^\"'\\$`]+").match(raw, at):
                text, end = plain[0], plain.end()
            if kind:
                yield _Piece(Word(text, self._line), kind)
            at = end

    def _substitution(self, raw: str, quoted: bool) -> Iterator[_Piece]:
        self._search.spend()
        if raw.startswith("$(("):
            number = self.number(raw[3:-2])
            values = [self._unknown("a calculation") if number is None else Word(str(number), self._line)]
        elif raw.startswith(("$(", "`")):
            with self._search.deeper():
                command = [word for token in tokens(raw.removeprefix("$")[1:-1]) for word in self.words(token)]
            values = [output_of(command, self._scope, self._search) or self._unknown("a command's output")]
        else:
            yield from self._parameter(raw[2:-1] if raw.startswith("${") else raw[1:], quoted)
            return
        yield from self._as_pieces(values, quoted)

    def _unknown(self, cause: str) -> Word:
        return Word(OUTPUT, self._line, (cause,))

    def _as_pieces(self, values: list[Word], quoted: bool) -> Iterator[_Piece]:
        for at, value in enumerate(values):
            if at:
                yield _Piece(Word("", self._line), "next")
            yield _Piece(self._search.limited(value), "quoted" if quoted else "split")

    def _array(self, name: str) -> dict[str, Word] | None:
        elements = {str(n): w for n, w in enumerate(self._scope.arguments)} if name in ("@", "*") else None
        elements = dict(found) if (found := self._scope.elements(name)) is not None else elements
        self._search.spend(len(elements or ()) >> 2)
        return elements

    def _lookup(self, name: str, index: str | None) -> list[Word] | None:
        """None for a variable that the script has not set."""
        scope = self._scope
        if name in ("@", "*") or index in ("@", "*"):
            return None if (elements := self._array(name)) is None else list(elements.values())
        if name == "#":
            return [Word(str(len(scope.given)), self._line)]
        if name in ("?", "!", "$"):
            return [self._unknown("a command's outcome")]
        if position := whole_number(name):
            return scope.given[position - 1 : position] or (None if scope.given != scope.arguments else [])
        if (found := scope.elements(name)) is None:
            return None
        if (key := "0" if index is None else self.index(name, index)) is None:
            return [self._unknown(f"an index of {name}")]
        return [found[key]] if key in found else []

    def _parameter(self, inside: str, quoted: bool) -> Iterator[_Piece]:
        if not (parts := _PARAMETER.fullmatch(inside)):
            yield _Piece(self._unknown("a substitution"), "quoted")
            return
        prefix, name, index, operation = parts.groups()
        values, is_array = self._lookup(name, index), index in ("@", "*") or name in ("@", "*")
        if prefix == "!" and is_array:
            values = [Word(key, self._line) for key in self._array(name) or ()]
        elif prefix == "!" and values:
            name, values = (name, values) if values[0].unknown else (values[0].text, self._lookup(values[0].text, None))
        elif prefix == "#" and is_array:
            values = [Word(str(len(self._scope.given if index is None else values or [])), self._line)]
        elif prefix == "#" and values:
            values = [values[0] if values[0].unknown else values[0].but(str(len(values[0].text)))]
        if choice := re.fullmatch(r"(:?)([-=+?])(.*)", operation, re.DOTALL):
            colon, sign, other = choice.groups()
            is_empty = all(without_unset(value) == "" for value in values or [])
            is_set = bool(values) and not (is_empty and (colon or any(value.unknown for value in values or [])))
            if sign == "=" and not is_set:
                self._scope.set(name, self._join(self._pieces(other, quoted=quoted)))
                values = self._lookup(name, None)
            elif sign in "-+" and is_set == (sign == "+"):
                pieces = self._pieces(other, quoted=quoted)
                yield from (_Piece(word, "split" if kind == "typed" else kind) for word, kind in pieces)
                return
            elif sign == "+":
                values = []
        elif operation and values:
            values = self._edit(values, operation, is_array) or []
        values = [unset(name, self._line)] if values is None else values
        if quoted and "*" in (name, index):
            values = [joined(values, self._line, given.text[:1] if (given := self._scope.get("IFS")) else " ")]
        yield from self._as_pieces(values, quoted)

    def _edit(self, values: list[Word], operation: str, is_array: bool) -> list[Word]:
        unknown = [self._unknown("a substitution")]
        if all(without_unset(value) == "" for value in values):
            return values
        if operation.startswith(":"):
            start, length = ([*map(self.number, operation[1:].split(":")), 2**20])[:2]
            if start is None or length is None or (values[0].unknown and not is_array):
                return unknown
            if is_array:
                return values[max(start - 1, 0) if values == self._scope.arguments else start :][:length]
            return [values[0].but(values[0].text[start:][:length])]
        parts = re.fullmatch(r"(/[/#%]?)((?:[^/\\]|\\.)*)/?(.*)|(##?|%%?|\^\^?|,,?)(.*)", operation, re.DOTALL)
        if not parts:
            return unknown
        pattern, other = self.pattern(parts[2] or parts[5] or ""), self.word(parts[3] or "")
        if any(word.unknown for word in (*values, pattern, other)):
            return unknown
        self._search.spend(sum(len(value.text) * (1 + len(other.text)) for value in values) >> 4)
        texts = [edited(value.text, parts[1] or parts[4], pattern.text, other.text) for value in values]
        return unknown if None in texts else [Word(text or "", self._line) for text in texts]


def _end_of_substitution(raw: str, start: int) -> int:
    if raw[start] == "`":
        return closing(raw, start)
    if raw[start + 1 : start + 2] in ("(", "{"):
        return closing(raw, start + 1)
    name = re.compile(r"[A-Za-z_]\w*|[0-9@*#?!$]", re.ASCII).match(raw, start + 1)
    return name.end() if name else start + 1


def _is_bare_json(raw: str) -> bool:
    """Its quotes were lost on the way, since no shell would have passed it on."""
    try:
        return raw.partition("=")[2 if raw.startswith("-") else 0].startswith('{"') and bool(
            json.loads(raw[raw.index("{") :])
        )
    except (ValueError, RecursionError):
        return False
