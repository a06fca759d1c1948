"""A launch's words as flags, by the engine's own table of what each takes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from .._engines.spelling import Spelling
from .._wishes import forms
from .words import Note, Word

SECRET_FLAGS = {"--api-key": "llm_api_key", "--api-key-file": "llm_api_key", "--hf-token": "llm_hf_token"}
# vLLM's table does not tell these from flags with one value, after which the model may follow.
_LISTS = re.compile(r"--(served-model-name|api-key|.*-(modules|patterns|processors|domains|traces|params))")
_FLAG = re.compile(r"(--?[A-Za-z][\w.+-]*)(=(.*))?", re.DOTALL)


@dataclass
class Option:
    name: str
    line: int
    values: list[Word] = field(default_factory=list)


def read_options(words: Sequence[Word], spelling: Spelling, notes: list[Note]) -> list[Option]:
    """What belongs to no flag comes under the name ''."""
    options: list[Option] = []
    open_option, rest = None, [word for word in words if word.text or len(words) > 1]
    while rest:
        word = rest.pop(0)
        if word.text == "--" and rest and spelling.long_name(rest[0].text) in spelling.takes:
            notes.append(Note(word.line, "changed", f"`-- {rest[0].text}` is read as `--{rest[0].text}`."))
            word = word._replace(text=f"--{rest.pop(0).text}")
        flag = _FLAG.fullmatch(word.text)
        name = spelling.long_name(flag[1]) if flag else ""
        # A key may begin with a dash.
        is_key = (
            open_option and open_option.name in SECRET_FLAGS and not open_option.values and name not in spelling.takes
        )
        if flag and not is_key:
            options.append(Option(name, word.line, [word._replace(text=flag[3])] if flag[2] else []))
            open_option = None if flag[2] else options[-1]
        elif open_option and _takes(open_option, word, spelling):
            open_option.values.append(word)
        else:
            options.append(Option("", word.line, [word]))
            open_option = None
    return options


def _takes(option: Option, word: Word, spelling: Spelling) -> bool:
    kind = spelling.takes.get(option.name)
    if kind == "nothing":
        return not option.values and switched(word) is not None
    if not option.values or word.text in ("$@", "$*"):
        return not option.values
    numbers = word.text.isdigit() and option.values[-1].text.isdigit()
    is_list = kind == "values" and (bool(_LISTS.fullmatch(option.name)) or not spelling.abbreviates)
    return is_list or (numbers and kind in ("values", None))


def switched(word: Word) -> bool | None:
    return {"1": True, "0": False}.get(word.text, forms.truth(word.text))


def secret_variable(option: Option) -> str | None:
    """For an option that holds a secret, our variable for it, or else ''."""
    if option.name in SECRET_FLAGS or re.search(r"api-?keys?$", option.name):
        return SECRET_FLAGS.get(option.name, "llm_api_key")
    named = re.search(r"^--(.*(access|auth)-)?token$|password|secret", option.name)
    return "" if named or any(holds_secret(word.text) for word in option.values) else None


def holds_secret(text: str) -> bool:
    return bool(re.search(r'(?i)://[^/\s]*@|"\w*(secret|password|api_?key|access_key|auth_token)\w*"\s*:', text))


def from_config(text: str, line: int, spelling: Spelling) -> list[Option]:
    """vLLM's `--config` file."""
    options = []
    for name, value in forms.mapping("the file", yaml.safe_load(text) or {}).items():
        items = value if isinstance(value, list) else [value]
        words = [Word(item if isinstance(item, str) else json.dumps(item, default=str), line) for item in items]
        options.append(Option(spelling.long_name(name), line, words))
    return options
