"""Finds what YAML has read as something other than what was typed, such as 0123456 as 42798.

The value no longer tells. But Ansible tags it with its place in the file, so the text can be looked up there.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

from .._config.lab_models import EXCLUSION
from .._types.problems import BadInput
from .._types.secrecy import shown
from .internals import origin_of

# A number under these keys stands for its digits, so every one of them counts.
_NAMES = ("name", "group", "models", "prompt", "expect", "cuda", "llm_refresh")
_NUMBER = re.compile(r"(?:[&!]\S+\s+)*([-+]?[0-9.][\w.:+-]*)")


def place_of(value: object) -> str:
    origin = origin_of(value)
    return f" ({origin.path}:{origin.line_num})" if origin and origin.path and origin.line_num else ""


class Spellings:
    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._lines: dict[str, list[str]] = {}

    def check(self, key: str, value: object) -> None:
        if isinstance(value, Mapping):
            for name, item in value.items():
                if isinstance(name, bool) or self._is_changed(name, as_name=True):
                    raise _unquoted(f"a key of `{shown(key)}`", name)
                self.check(str(name), item)
        elif isinstance(value, list | tuple):
            for item in value:
                self.check(key, item)
        elif key == "among" and re.match(r"!\s", self._typed(value) or ""):
            raise BadInput(f"YAML drops the `!` from `among`{place_of(value)}. {EXCLUSION}")
        elif self._is_changed(value, as_name=key in _NAMES):
            raise _unquoted(f"the value of `{shown(key)}`", value)

    def _is_changed(self, value: object, *, as_name: bool) -> bool:
        if not isinstance(value, int | float) or (line := self._typed(value)) is None:
            return False
        typed = match[1].rstrip(":") if (match := _NUMBER.match(line)) else ""
        if as_name:
            return typed != str(value)
        # In base 60 or base 8. A float in base 60 is a PCI address, which `gpus` reads back.
        digits = typed.replace("_", "")
        in_base_8 = re.fullmatch(r"[-+]?0[0-7]+", digits) and int(digits) != value
        return isinstance(value, int) and bool(":" in digits or in_base_8)

    def _typed(self, value: object) -> str | None:
        """The line from the value on. It is empty if it cannot be looked up, and None if YAML has not read it."""
        origin = origin_of(value)
        if not (origin and origin.line_num and origin.col_num):
            return None
        lines = self._lines_of(origin.path) if origin.path else []
        return lines[origin.line_num - 1][origin.col_num - 1 :] if origin.line_num <= len(lines) else ""

    def _lines_of(self, path: str) -> list[str]:
        if path not in self._lines:
            try:  # the loader has the vault's password
                self._lines[path] = self._loader.get_text_file_contents(path).removeprefix("\ufeff").splitlines()
            except AnsibleError:
                self._lines[path] = []
        return self._lines[path]


def _unquoted(what: str, value: object) -> BadInput:
    reading = "a boolean" if isinstance(value, bool) else f"the number {shown(value)}"
    return BadInput(
        f"YAML reads {what}{place_of(value)} as {reading}, which may not be what you mean. Put it in quotes."
    )
