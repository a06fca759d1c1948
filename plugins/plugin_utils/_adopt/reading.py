"""A launch while it is read: the options that no key has taken yet, and the notes so far."""

from __future__ import annotations

import re
from typing import Any

from ...module_utils._engines import ENGINES_ON_HOST
from .._engines import ENGINES
from .._types.flags import Flag
from . import config_files, places, variables
from .engines import ADOPTERS
from .flags import Option, read_options, secret_variable
from .search import FoundLaunch, LaunchFinder
from .words import Line, Note, Word, unresolved


class Reading:
    def __init__(self, launch: FoundLaunch, search: LaunchFinder) -> None:
        engine, command = launch.engine, launch.command
        self.engine, self.command, self.flag_table = engine, command, ENGINES[engine].flags
        self.adopter = ADOPTERS[engine]
        self.unknown_flags: list[str] = []
        self.line, self.notes = command.words[0].line, list(command.notes)
        self.has_key = bool((key := command.env.get(ENGINES_ON_HOST[engine].key_variable)) and key.text)
        search.spend(len(command.words) + len(command.env))
        typed = read_options(command.words, engine, self.notes)
        self.first = typed[0] if typed else None
        with search.apart() as found:
            implied = [*self._config(launch, typed, search), *variables.options(engine, command, self.notes)]
        self.notes += found.notes
        said = {self.flag_table.subject(option.name) for option in typed}
        self.options = [option for option in implied if self.flag_table.subject(option.name) not in said] + typed
        self._drop_secrets()

    def _config(self, launch: FoundLaunch, typed: list[Option], search: LaunchFinder) -> list[Option]:
        file = launch.config
        for option in [option for option in typed if option.name == self.adopter.config_flag and option.values]:
            typed.remove(option)
            file = search.beside(places.outside(option.values[0], self.command))
        return config_files.options(self.engine, file, search) if file else []

    def note(self, line: Line, kind: str, text: str) -> None:
        self.notes.append(Note(line, kind, text))

    def remark(self, kind: str, text: str) -> None:
        self.note(self.line, kind, text)

    def flags(self) -> list[Flag]:
        return [Flag(option.name, tuple(word.text for word in option.values)) for option in self.options]

    def take(self, name: str) -> list[Word]:
        """The last one counts, as in the engines."""
        found = [option for option in self.options if option.name == name]
        self.options = [option for option in self.options if option.name != name]
        return found[-1].values if found else []

    def text(self, name: str) -> str | None:
        return words[0].text if (words := self.take(name)) else None

    def set_text(self, name: str, text: str) -> None:
        values = [option.values for option in self.options if option.name == name and option.values][-1]
        values[0] = values[0].but(text)

    def add_switch(self, name: str) -> None:
        if all(self.flag_table.subject(option.name) != name for option in self.options):
            self.options.append(Option(name, self.line))

    def _drop_secrets(self) -> None:
        for option in list(self.options):
            if (variable := secret_variable(option)) is not None:
                self.options.remove(option)
                self.has_key |= option.name.startswith("--api-key")
                fix = f"Set `{variable}`, from a vault." if variable else "`args` is no place for a secret."
                self.note(option.line, "secret", f"`{option.name or 'A word'}` is left out. {fix}")

    def drop_unknown(self) -> None:
        self.unknown_flags = [option.name for option in self.options if any(word.unknown for word in option.values)]
        for option in list(self.options):
            word = next((word for word in option.values if word.unknown), None)
            if word and word.text == "$@" and not option.name:
                self.remark("unresolved", "What the script's caller adds as `$@` is not known here.")
            elif word:
                self.notes.append(unresolved(word, f"`{option.name}`" if option.name else "A part of the command"))
            elif not option.name:  # not shown, as it may be a key
                self.note(option.line, "unresolved", "A word here belongs to no flag, and is left out.")
            else:
                continue
            self.options.remove(option)


def plain(text: str) -> Any:
    """A number where YAML gives back the same text."""
    if re.fullmatch(r"0|[1-9][0-9]{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[0-9]\.[0-9]{1,3}", text) and str(float(text)) == text else text
