"""A launch while it is read: the options that no key has taken yet, and the notes so far."""

from __future__ import annotations

import contextlib
import re
from typing import Any

import yaml

from ...module_utils._paths import KEY_VARIABLES
from .._engines.spelling import SPELLINGS
from .._problems import BadInput
from . import variables
from .docker import unresolved
from .flags import Option, from_config, read_options, secret_variable
from .formats import ReadBeside
from .words import Command, Note, Word


class Reading:
    def __init__(self, engine: str, command: Command, beside: ReadBeside) -> None:
        self.engine, self.command, self.spelling = engine, command, SPELLINGS[engine]
        self.line, self.notes = command.words[0].line, list[Note]()
        self.has_key = KEY_VARIABLES[engine] in command.env
        typed = read_options(command.words, self.spelling, self.notes)
        implied = self._config(typed, beside) if engine == "vllm" else variables.llama_cpp_options(command, self.notes)
        self.options = [option for option in implied if option.name not in {other.name for other in typed}] + typed
        self._drop_secrets()

    def _config(self, typed: list[Option], beside: ReadBeside) -> list[Option]:
        for option in [option for option in typed if option.name == "--config" and option.values]:
            typed.remove(option)
            with contextlib.suppress(yaml.YAMLError, BadInput):
                if (text := beside(option.values[0].text)) is not None:
                    return from_config(text, option.line, self.spelling)
            self.note(option.line, "unresolved", f"{option.values[0].text} is not read. Put a copy beside this file.")
        return []

    def note(self, line: int, kind: str, text: str) -> None:
        self.notes.append(Note(line, kind, text))

    def take(self, name: str) -> list[Word]:
        """The last one counts, as in both engines."""
        found = [option for option in self.options if option.name == name]
        self.options = [option for option in self.options if option.name != name]
        return found[-1].values if found else []

    def text(self, name: str) -> str | None:
        return words[0].text if (words := self.take(name)) else None

    def _drop_secrets(self) -> None:
        for option in list(self.options):
            if (variable := secret_variable(option)) is not None:
                self.options.remove(option)
                self.has_key |= option.name.startswith("--api-key")
                fix = f"Set `{variable}`, from a vault." if variable else "`args` is no place for a secret."
                self.note(option.line, "secret", f"`{option.name or 'A word'}` is left out. {fix}")

    def drop_unknown(self) -> None:
        self.size_is_known = not any(w.unknown for o in self.options if "-parallel-" in o.name for w in o.values)
        for option in list(self.options):
            word = next((word for word in option.values if word.unknown), None)
            if word:
                self.notes.append(unresolved(word, f"`{option.name}`" if option.name else "A part of the command"))
            elif not option.name:  # not shown, as it may be a key
                self.note(option.line, "unresolved", "A word here belongs to no flag, and is left out.")
            else:
                continue
            self.options.remove(option)


def plain(text: str) -> Any:
    """A number where YAML gives back the same text."""
    if re.fullmatch(r"0|[1-9]\d{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"\d\.\d{1,3}", text) and str(float(text)) == text else text
