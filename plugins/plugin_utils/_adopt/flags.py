"""A launch's words as flags, by the engine's own table of what each takes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._engines import ENGINES
from .._types import parsers
from .._types.flags import FlagTable
from .._types.pasting import DASHES
from .engines import ADOPTERS, of_all
from .words import Line, Note, Word, split

SECRET_FLAGS = {"--api-key": "llm_api_key", "--api-key-file": "llm_api_key", "--hf-token": "llm_hf_token"}
_TELLING_FLAGS = set(of_all(lambda adopter: adopter.telling_flags))
_COMMON_FLAGS = {"--host", "--port", "--config", "-c", "-p", "-v"}
_SECRET_TEXT = re.compile(
    r'://[^/\s]*@|"[\w-]{0,40}(secret|password|api[-_]?key|access_key|(auth|hf|access)_token|authorization)[\w-]*"\s*:|'
    r"[?&](token|key|sig|signature|api_?key)=|\bbearer \S|\bhf_[a-z0-9]{30}|\bsk-[\w-]{20}",
    re.IGNORECASE,
)
_FLAG = re.compile(r"(--?[A-Za-z][\w.+-]*)(=(.*))?", re.DOTALL)


@dataclass
class Option:
    name: str
    line: Line
    values: list[Word] = field(default_factory=list)


def read_options(words: Sequence[Word], engine: str, notes: list[Note]) -> list[Option]:
    """What belongs to no flag comes under the name ''."""
    flag_table, lists = ENGINES[engine].flags, ADOPTERS[engine].list_flag_pattern
    options: list[Option] = []
    open_option: Option | None = None
    rest = [word for word in words if word.text or len(words) > 1]
    while rest:
        word = rest.pop(0)
        if word.text == "--" and rest and flag_table.long_name(rest[0].text) in flag_table.takes:
            notes.append(Note(word.line, "changed", f"`-- {rest[0].text}` is read as `--{rest[0].text}`."))
            word = word._replace(text=f"--{rest.pop(0).text}")
        if (mended := DASHES.sub("--", word.text)).partition("=")[0].replace("_", "-") in flag_table.takes:
            word = word.but(mended)
        awaits_value = open_option and not open_option.values and flag_table.takes.get(open_option.name) != "nothing"
        spaced = re.fullmatch(r"\s*(--?[A-Za-z][\w.-]*) +(\S.*)", word.text, re.DOTALL)
        if spaced and not awaits_value and flag_table.long_name(spaced[1]) in flag_table.takes:
            notes.append(Note(word.line, "hazard", f"`{spaced[1]}` and its value were one word. They are read as two."))
            rest[:0] = [word.but(spaced[2])] if spaced[2].startswith("{") else split(word.but(spaced[2]))
            word = word.but(spaced[1])
        flag = _FLAG.fullmatch(word.text)
        name = flag_table.long_name(flag[1]) if flag else ""
        # A key may begin with a dash.
        is_key = (
            open_option and open_option.name in SECRET_FLAGS and not open_option.values and name not in flag_table.takes
        )
        if flag and not is_key:
            options.append(Option(name, word.line, [word._replace(text=flag[3])] if flag[2] else []))
            open_option = None if flag[2] else options[-1]
        elif open_option and _takes(open_option, word, flag_table, lists):
            open_option.values.append(word)
        else:
            options.append(Option("", word.line, [word]))
            open_option = None
    return options


def _takes(option: Option, word: Word, flag_table: FlagTable, lists: str) -> bool:
    kind = flag_table.takes.get(option.name)
    if kind == "nothing":
        return not option.values and switched(word) is not None
    if (
        not option.values
        or word.text in ("$@", "$*")
        or (word.text in word.unknown and option.name not in SECRET_FLAGS)
    ):
        return not option.values
    numbers = word.text.isdigit() and option.values[-1].text.isdigit()
    is_list = kind == "values" and bool(re.fullmatch(lists, option.name))
    return is_list or (numbers and kind in ("values", None))


def switched(word: Word) -> bool | None:
    return {"1": True, "0": False}.get(word.text, parsers.truth(word.text))


def secret_variable(option: Option) -> str | None:
    """For an option that holds a secret, our variable for it, or else ''."""
    if option.name in SECRET_FLAGS or re.search(r"api-?keys?$", option.name):
        return SECRET_FLAGS.get(option.name, "llm_api_key")
    named = re.search(r"^--(.*(access|auth)-)?token$|password|secret", option.name)
    return "" if named or any(holds_secret(word.text) for word in option.values) else None


def holds_secret(text: str) -> bool:
    return bool(_SECRET_TEXT.search(text))


def without_secrets(sentence: str) -> str:
    """A note may quote a path or an address."""
    return " ".join("(left out)" if holds_secret(word) else word for word in sentence.split(" "))


def engine_by_flags(words: Sequence[Word], env: Mapping[str, Word]) -> str | None:
    """For a launch whose program is not named. Other servers share a few flags, so nearly all must fit."""
    texts = [word.text.partition("=")[0] for word in words if re.match(r"--?[A-Za-z]", word.text)]
    names = {text.replace("_", "-").partition(".")[0] for text in texts}
    fits = {
        engine: {name for name in names if name in flag_table.takes or name in flag_table.aliases}
        for engine, flag_table in ((name, ENGINES[name].flags) for name in ADOPTERS)
    }
    for engine, adopter in ADOPTERS.items():
        has_its_weights = any(word.text.endswith(adopter.weights_suffixes) for word in words)
        fits_best = all(fits[engine] >= other for other in fits.values())
        if any(name.startswith(adopter.flag_prefixes) for name in env) or (has_its_weights and fits_best):
            return engine if 2 * len(fits[engine]) >= len(names) else None
    engine = max(fits, key=lambda engine: len(fits[engine]))
    is_telling = fits[engine] & _TELLING_FLAGS or len(fits[engine] - _COMMON_FLAGS) > 1
    return engine if is_telling and 4 * len(fits[engine]) >= 3 * len(names) else None
