"""`args` as a mapping, a list or one string, read into flags. No message here shows a value: it may be a key."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from .._problems import BadInput
from .forms import kind_of, text, verbatim

_FLAG = re.compile(r"(--?[A-Za-z][\w.+-]*)(?:[=\s](.*))?", re.DOTALL)
DASHES = re.compile("^-?[\u2010-\u2015\u2212][-\u2010-\u2015\u2212]?(?=[A-Za-z])")
CURLY = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u201e": '"'}
_SECRETS = {"llm_api_key": r"api[-_]?k(e|eys?)?", "llm_hf_token": r"hft|hf[-_]?t(o|ok|oke|oken)"}


@dataclass(frozen=True)
class TypedFlag:
    name: str  # with dashes in front only where the user wrote them
    values: tuple[str, ...] | bool  # a boolean stands for the flag's presence or its opposite


def parse_args(key: str, value: object) -> tuple[TypedFlag, ...]:
    if isinstance(value, Mapping):
        flags = [_from_entry(key, str(name).strip(), item) for name, item in value.items()]
    elif isinstance(value, list):
        flags = _from_list(key, value)
    elif isinstance(value, str):
        flags = _from_list(key, list(_split(key, value)), split_words=False)
    else:
        raise BadInput(f"`{key}` is {kind_of(value)}. Use a mapping, a list, or one string as typed in a shell.")
    for flag in flags:
        # Among the values too, where a slip of the quotes would have put it.
        words = " ".join(["-" + flag.name, *(flag.values if isinstance(flag.values, tuple) else ())]).lower()
        for variable, pattern in _SECRETS.items():
            if found := re.search(rf"(?:^|\s)[-\u2010-\u2015\u2212]+({pattern})(?![a-z])", words):
                raise BadInput(f"`{found[1]}` in `{key}` would show in units and process lists. Set `{variable}`.")
    return tuple(flags)


def _word(key: str, name: str, value: object) -> str:
    if isinstance(value, Mapping | list | bool):
        return verbatim(key, json.dumps(value, ensure_ascii=False, default=str))
    if value is None:
        raise BadInput(f"`{name}` in `{key}` has no value. Give it one, or `true` for a bare flag.")
    return verbatim(key, str(value))


def _from_entry(key: str, name: str, value: object) -> TypedFlag:
    if not re.fullmatch(r"-{0,2}[A-Za-z][\w.+-]*", name):
        start = re.split(r"[\s=:]", name)[0][:40]
        raise BadInput(f"The key that starts with `{start}` in `{key}` is not a flag's name. Write `flag: value`.")
    if isinstance(value, bool):
        return TypedFlag(name, value)
    if name.endswith("revision"):
        text(name, value)
    if value == []:
        raise BadInput(f"`{name}` in `{key}` is an empty list. Give it values, or take it out.")
    return TypedFlag(name, tuple(_word(key, name, item) for item in (value if isinstance(value, list) else [value])))


def _from_list(key: str, items: list[object], *, split_words: bool = True) -> list[TypedFlag]:
    flags: list[TypedFlag] = []
    awaits_value = False
    for typed in items:
        item = DASHES.sub("--", typed) if isinstance(typed, str) and split_words else typed
        is_value, awaits_value = (
            awaits_value,
            isinstance(item, str) and bool(re.fullmatch(r"--?[A-Za-z][\w.+-]*", item)),
        )
        match = _FLAG.fullmatch(item) if isinstance(item, str) else None
        if match and match[2] is not None and item != f"{match[1]}={match[2]}":  # a space after the flag
            if split_words and match[1].startswith("--") | (len(match[1]) <= 6):
                # JSON keeps its quotes; all else is read as a shell would.
                rest = [match[2]] if match[2].lstrip().startswith(("{", "[")) else _split(key, match[2])
                flags += _from_list(key, [match[1], *rest], split_words=False)
                continue
            match = None
        if match:
            flags.append(TypedFlag(match[1], True if match[2] is None else (verbatim(key, match[2]),)))
        elif isinstance(item, Mapping) and item and (not is_value or all(str(name)[:1] == "-" for name in item)):
            flags += [_from_entry(key, str(name), value) for name, value in item.items()]
        elif flags:
            name, earlier = flags[-1].name, flags[-1].values
            flags[-1] = TypedFlag(name, (*(earlier if isinstance(earlier, tuple) else ()), _word(key, name, typed)))
        else:
            raise BadInput(f"`{key}` must start with a flag. Leave out the program and the model: the plan adds them.")
    return flags


def _split(key: str, line: str) -> list[str]:
    try:
        return shlex.split(_as_typed(key, line))
    except ValueError:
        raise BadInput(f"`{key}` has a quote that never closes, or ends in a backslash. Mend it.") from None


def _as_typed(key: str, line: str) -> str:
    """Undo what forums do to a command, and drop comments. Text inside straight quotes is left alone."""
    result, quote, pasted, position = "", "", False, 0
    while position < len(line):
        rest, character = line[position:], line[position]
        at_word_start = not quote and (not result or result[-1].isspace())
        step = 1
        if not quote and (match := re.match(r"\\[ \t]*\r?\n" + (r"|\\(?=\s|$)" if at_word_start else ""), rest)):
            character, step = " ", match.end()
        elif at_word_start and (match := re.match(r"#.*", rest)):
            character, step = "", match.end()
        elif at_word_start and (match := DASHES.match(rest)):
            character, step = "--", match.end()
        elif at_word_start and re.match(r"[12]?>|&|\|", rest):
            raise BadInput(
                f"`{key}` has a shell's `>`, `|` or `&`, and no shell runs it. Take that out; the journal logs."
            )
        elif character == "\\" and quote != "'":
            character, step = rest[:2], 2
        elif not quote:
            pasted = character in CURLY
            character = " " if character == "\xa0" else CURLY.get(character, character)
            quote = character if character in "'\"" else ""
        else:
            # Inside double quotes a single one is an apostrophe; inside single quotes, double ones are JSON's.
            if pasted and character in CURLY and (quote == "'" or CURLY[character] == '"'):
                character = CURLY[character]
            quote = "" if character == quote else quote
        result += character
        position += step
    return result
