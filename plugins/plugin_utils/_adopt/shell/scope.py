"""A shell's state: its variables, arguments and functions."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from ..words import Note, Word
from .syntax import SyntaxNode

Elements = Mapping[str, Word]  # as in bash, a plain variable is the element 0


class Basis(IntEnum):
    """How sure a condition's outcome is."""

    SURE = 0
    UNSET = 1  # it takes what the script does not set for empty
    USUAL = 2  # it takes a command to work
    GUESS = 3  # it depends on the host


@dataclass
class Scope:
    arguments: list[Word]
    variables: dict[str, Elements] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    exports_all: bool = False
    associative: set[str] = field(default_factory=set)
    functions: dict[str, SyntaxNode] = field(default_factory=dict)
    hidden: dict[str, tuple[Elements | None, bool]] = field(default_factory=dict)  # by `local`; and if exported
    doubts: dict[str, frozenset[Note]] = field(default_factory=dict)  # about a variable's value
    met: set[Note] = field(default_factory=set)  # the doubts about what this statement has read
    read: set[str] = field(default_factory=set)
    returns_on: Basis = Basis.SURE  # of the conditions in this function that lead to a `return`

    def copy(self) -> Scope:
        return Scope(**{name: copy.copy(value) for name, value in vars(self).items()})

    def elements(self, name: str) -> Elements | None:
        self.met |= self.doubts.get(name, frozenset())
        self.read.add(name)
        return self.variables.get(name)

    def get(self, name: str) -> Word | None:
        return (self.elements(name) or {}).get("0")

    def set_all(self, name: str, elements: Elements) -> None:
        self.variables[name], self.doubts[name] = elements, frozenset(self.met)
        if self.exports_all:
            self.exported.add(name)

    def set(self, name: str, value: Word, index: str = "0") -> None:
        self.set_all(name, {**self.variables.get(name, {}), index: value})

    def unset(self, name: str) -> None:
        self.variables.pop(name, None)
        self.exported.discard(name)

    def hide(self, name: str) -> None:
        self.hidden.setdefault(name, (self.variables.get(name), name in self.exported))

    def reveal(self) -> None:
        for name, (elements, exported) in self.hidden.items():
            self.unset(name)
            self.variables |= {} if elements is None else {name: elements}
            self.exported |= {name} if exported else set()

    @property
    def given(self) -> list[Word]:
        """Without the stand-in for what a caller that we do not know may pass."""
        return [word for word in self.arguments if word.unknown != ("$@",)]

    @property
    def environment(self) -> dict[str, Word]:
        return {name: value["0"] for name, value in self.variables.items() if name in self.exported and "0" in value}

    @property
    def folder(self) -> str | None:
        return folder.text if (folder := self.get("PWD")) and not folder.unknown else None


def without_unset(word: Word) -> str | None:
    """Its text when nothing is set outside the script. None where it holds a command's output."""
    if any(not re.fullmatch(r"\$(\w+|@)", cause) or cause in _ALWAYS_SET for cause in word.unknown):
        return None
    text = word.text
    for cause in sorted(word.unknown, key=len, reverse=True):
        text = text.replace(cause, "")
    return text


_ALWAYS_SET = {f"${name}" for name in ("0", "BASH_SOURCE", "EUID", "HOME", "HOSTNAME", "OSTYPE", "PATH", "PWD")}
_ALWAYS_SET |= {f"${name}" for name in ("BASH_REMATCH", "RANDOM", "SECONDS", "SHELL", "UID", "USER")}
