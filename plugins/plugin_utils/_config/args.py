"""`args` as a mapping, a list or one string, read into flags. No message here shows a value: it may be a key."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping

from .._types.flags import TypedFlag
from .._types.parsers import kind_of, text, verbatim
from .._types.pasting import DASHES, Quoting
from .._types.problems import BadInput
from .._types.secrecy import shown

_FLAG = re.compile(r"(--?[A-Za-z][\w.+-]*)(?:[=\s](.*))?", re.DOTALL)
_SECRETS = {
    "llm_api_key": r"api[-_]?keys?|api[-_]?ke?(?![a-z])",
    "llm_hf_token": r"hf[-_]?token(?!iz)|(hft|hf[-_]?t(o|ok|oke))(?![a-z])",
}


def parse_args(key: str, value: object) -> tuple[TypedFlag, ...]:
    if isinstance(value, Mapping):
        flags = [_from_entry(key, str(name).strip(), item) for name, item in value.items()]
    elif isinstance(value, list):
        flags = _from_list(key, value)
    elif isinstance(value, str):
        flags = _from_list(key, list(split_line(key, value)), split_words=False)
    else:
        raise BadInput(f"`{key}` is {kind_of(value)}. Use a mapping, a list, or one string as typed in a shell.")
    for flag in flags:
        # Among the values too, where a slip of the quotes would have put it.
        words = " ".join(["-" + flag.name, *(flag.values if isinstance(flag.values, tuple) else ())]).lower()
        for variable, pattern in _SECRETS.items():
            if found := re.search(rf"(?:^|\s)[-\u2010-\u2015\u2212]+({pattern})", words):
                raise BadInput(f"`{found[1]}` in `{key}` would show in units and process lists. Set `{variable}`.")
    return tuple(flags)


def _word(key: str, name: str, value: object) -> str:
    if isinstance(value, Mapping | list | bool):
        return verbatim(key, json.dumps(value, ensure_ascii=False, default=str))
    if value is None:
        raise BadInput(f"`{shown(name)}` in `{key}` has no value. Give it one, or `true` for a bare flag.")
    return verbatim(key, str(value))


def _from_entry(key: str, name: str, value: object) -> TypedFlag:
    if not re.fullmatch(r"-{0,2}[A-Za-z][\w.+-]*", name):
        start = shown(re.split(r"[\s=:]", name)[0])
        raise BadInput(f"The key that starts with `{start}` in `{key}` is not a flag's name. Write `flag: value`.")
    if isinstance(value, bool):
        return TypedFlag(name, value)
    if name.endswith("revision"):
        text(shown(name), value)
    if value == []:
        raise BadInput(f"`{shown(name)}` in `{key}` is an empty list. Give it values, or take it out.")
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
                rest = [match[2]] if match[2].lstrip().startswith(("{", "[")) else split_line(key, match[2])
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


def split_line(key: str, line: str) -> list[str]:
    try:
        return shlex.split(_as_typed(key, line))
    except ValueError:
        raise BadInput(f"`{key}` has a quote that never closes, or ends in a backslash. Mend it.") from None


def _as_typed(key: str, line: str) -> str:
    result, quoting, at = "", Quoting(), 0
    while at < len(line):
        at_word_start = not quoting.mark and (not result or result[-1].isspace())
        line_break = r"\\[ \t]*\r?\n" + (r"|\\(?=\s|$)" if at_word_start else "")
        if not quoting.mark and (match := re.match(line_break, line[at:])):
            typed, step = " ", match.end()
        elif at_word_start and re.match(r"[12]?>|&|\|", line[at:]):
            raise BadInput(
                f"`{key}` has a shell's `>`, `|` or `&`, and no shell runs it. Take that out; the journal logs."
            )
        else:
            typed, step = quoting.straighten(line, at, at_word_start=at_word_start)
        result, at = result + typed, at + step
    return result
