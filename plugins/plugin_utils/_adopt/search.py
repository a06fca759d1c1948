"""The search of one input for launches: what it has found, and which other files it has read."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .._types.problems import BadInput
from .files import File, Files
from .words import Command, Line, Note, Word

_MOST_STEPS = 100_000
_LONGEST = 2**16
_DEEPEST = 16


class Skip(NamedTuple):
    """Why a launch does not happen as the file stands."""

    line: Line
    reason: str
    offset: int = 0  # tells two branches on one line apart


@dataclass(frozen=True)
class FoundLaunch:
    engine: str
    command: Command  # with only the words after the program
    config: File | None = None
    skip: Skip | None = None
    passed: frozenset[Skip] = frozenset()  # the branches that lead to it

    def noting(self, notes: frozenset[Note]) -> FoundLaunch:
        return replace(self, command=replace(self.command, notes=self.command.notes | notes))


@dataclass
class Found:
    launches: list[FoundLaunch] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    documents: list[File] = field(default_factory=list)  # here-documents, still to be read

    def add(self, other: Found) -> None:
        self.launches += other.launches
        self.notes += other.notes
        self.documents += other.documents

    @property
    def starts(self) -> bool:
        return any(launch.skip is None for launch in self.launches)


class LaunchFinder:
    def __init__(self, files: Files, name: str) -> None:
        self.files, self.name = files, name
        self.found = Found()
        self.used: set[str] = set()
        self.steps = 0
        self._earlier: list[Found] = []
        self._depth = 0

    def note(self, line: Line, kind: str, text: str) -> None:
        self.found.notes.append(Note(line, kind, text))

    @contextmanager
    def apart(self) -> Iterator[Found]:
        """What is found meanwhile is kept out, for the caller to judge."""
        self._earlier.append(self.found)
        self.found = Found()
        try:
            yield self.found
        finally:
            self.found = self._earlier.pop()

    @property
    def has_started(self) -> bool:
        return any(found.starts for found in (*self._earlier, self.found))

    @contextmanager
    def deeper(self) -> Iterator[None]:
        if self._depth >= _DEEPEST:
            raise RecursionError
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > _MOST_STEPS:
            raise BadInput(f"{self.name} takes over {_MOST_STEPS} steps to follow. Adopt its launch commands alone.")

    def limited(self, word: Word) -> Word:
        """Variables that double each other would otherwise fill the memory."""
        if len(word.text) > _LONGEST:
            raise BadInput(
                f"A value in {word.line.file or self.name}, line {word.line.number}, grows past {_LONGEST >> 10} KiB. "
                "Adopt the launch commands alone."
            )
        self.spend(len(word.text) >> 6)
        return word

    def exactly(self, name: str) -> File | None:
        if not self.files.has(name := posixpath.normpath(name)):
            return None
        self.used.add(name)
        file = self.files.read(name)
        self.spend(1 + (len(file.text) >> 6))
        return file

    def locate(self, path: Word) -> str | None:
        """The host's folders are not here, so the longest end of the path that names a file counts."""
        here, parts = posixpath.dirname(path.line.file), posixpath.normpath(path.text).split("/")[-_DEEPEST:]
        folders = [here, ""] if path.text.startswith(("/", "~", "$", "%")) else [here]
        names = (posixpath.join(folder, *parts[at:]) for at in range(len(parts)) for folder in folders)
        own = path.line.file or self.files.named
        return next((name for name in map(posixpath.normpath, names) if name != own and self.files.has(name)), None)

    def beside(self, path: Word, *, needed: bool = True) -> File | None:
        if (name := self.locate(path)) is None:
            if needed:
                self.note(path.line, "unresolved", f"{path.text} is not read. Put a copy beside this file.")
            return None
        if name != posixpath.normpath(posixpath.join(posixpath.dirname(path.line.file), path.text)):
            self.note(path.line, "changed", f"{name} is read in place of {path.text}.")
        return self.exactly(name)
