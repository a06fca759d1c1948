"""What all formats come down to: commands made of words, each with its line."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

OUTPUT = "$(...)"  # stands for a command's output; its text may hold a key


class Line(NamedTuple):
    file: str  # empty for the one file that was named
    number: int

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}" if self.file else f"line {self.number}"

    def plus(self, lines: int) -> Line:
        return Line(self.file, self.number + lines)


class Word(NamedTuple):
    text: str
    line: Line
    unknown: tuple[str, ...] = ()  # what in it has no value here; a variable stands in the text as `$NAME`

    def but(self, text: str) -> Word:
        return self._replace(text=text)


class Note(NamedTuple):
    line: Line
    kind: str  # hazard, unresolved, secret or changed
    text: str


@dataclass(frozen=True)
class ContainerOptions:
    volumes: Mapping[str, str] = field(default_factory=dict)  # the host's path by the container's
    ports: Sequence[str] | None = None  # as after `-p`; None on the host's network
    devices: Sequence[Word] | None = ()  # cards, or `all`, or `count=N`; None where it is given none
    cpu_only: bool = False


@dataclass(frozen=True)
class Command:
    words: Sequence[Word]
    env: Mapping[str, Word] = field(default_factory=dict)
    folder: str | None = None
    name: str | None = None
    container: ContainerOptions | None = None
    served_names: Sequence[str] = ()  # those of a proxy in front of it
    stopped: bool = False
    idle_timeout: int | None = None  # where a proxy loads it on request
    notes: frozenset[Note] = frozenset()  # they matter only if it starts an engine


def unset(name: str, line: Line) -> Word:
    return Word(f"${name}", line, (f"${name}",))


def unresolved(word: Word, what: str) -> Note:
    return Note(word.line, "unresolved", f"{what} depends on {word.unknown[0]}, which is not known here.")


def joined(words: Iterable[Word], line: Line, between: str = "") -> Word:
    words = list(words)
    unknown = dict.fromkeys(cause for word in words for cause in word.unknown)
    return Word(between.join(word.text for word in words), line, tuple(unknown))


def part_of(word: Word, text: str) -> Word:
    """A piece of a word, with only what is unknown in that piece."""
    has_output = OUTPUT in text or OUTPUT not in word.text
    return Word(text, word.line, tuple(c for c in word.unknown if (c in text if c[0] in "$%" else has_output)))


def split(word: Word) -> list[Word]:
    """By a shell's quotes, and no more. A backslash at the end of a line is for a shell that is not there."""
    text = re.sub(r"(?<!\S)\\(?!\S)|\\\n", " ", word.text)
    try:
        return [part_of(word, piece) for piece in shlex.split(text)]
    except ValueError:
        return [Word(piece, word.line, ("a quote that never closes",)) for piece in text.split()]
