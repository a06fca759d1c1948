"""Flags as each engine spells them. tools/flags.py records the tables from the engines' own parsers."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from . import parsers
from .problems import BadInput


@dataclass(frozen=True)
class TypedFlag:
    name: str  # with dashes in front only where the user wrote them
    values: tuple[str, ...] | bool  # a boolean stands for the flag's presence or its opposite


@dataclass(frozen=True)
class Flag:
    name: str  # the long form
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class FlagTable:
    aliases: dict[str, str]
    negations: dict[str, str]
    takes: dict[str, str]  # nothing, on_off, value, values or commas
    variables: list[str]
    abbreviates: bool

    @classmethod
    def load(cls, path: Path, *, abbreviates: bool) -> FlagTable:
        return cls(**json.loads(path.read_text(encoding="utf-8")), abbreviates=abbreviates)

    def long_name(self, typed: str) -> str:
        stem, dot, rest = typed.lstrip("-").partition(".")  # vLLM reads a dotted rest as keys of JSON
        stem = stem.replace("_", "-")
        for name in (f"--{stem}", f"-{stem}"):
            if name in self.takes or name in self.aliases:
                return self.aliases.get(name, name) + dot + rest
        longer = [name for name in self.takes if name.startswith(f"--{stem}")] if self.abbreviates else []
        if len(longer) == 1 and not longer[0].startswith(f"--{stem}-"):  # else it may be another release's flag
            return longer[0] + dot + rest
        short = typed.startswith("-") and not typed.startswith("--") and "-" not in stem
        return ("-" if short else "--") + stem + dot + rest

    def read(self, typed: Iterable[TypedFlag]) -> list[Flag]:
        return [flag for item in typed for flag in self._read(self.long_name(item.name), item.values)]

    def _read(self, name: str, values: tuple[str, ...] | bool) -> list[Flag]:
        takes = self.takes.get(name)
        if takes == "nothing" and isinstance(values, tuple) and len(values) == 1:
            values = values if (said := parsers.truth(values[0])) is None else said  # `--enforce-eager True`
        if takes == "nothing" and isinstance(values, tuple):
            raise BadInput(f"`{name}` in `args` takes no value, and something follows it. Give that a flag of its own.")
        if isinstance(values, bool):
            if takes == "on_off":
                return [Flag(name, ("on" if values else "off",))]
            if "." in name:
                return [Flag(name, (json.dumps(values),))]
            opposite = self.negations.get(name)
            return [Flag(name)] if values else [Flag(opposite)] if opposite else []
        if takes == "commas":
            return [Flag(name, (",".join(values),))]
        return [Flag(name, (value,)) for value in values] if takes == "value" else [Flag(name, values)]

    def subject(self, name: str) -> str:
        """The same for a flag and its opposite."""
        return next((flag for flag, opposite in self.negations.items() if opposite == name), name)


def long_flag(name: str, *values: object) -> Flag:
    return Flag(f"--{name}", tuple(map(str, values)))
