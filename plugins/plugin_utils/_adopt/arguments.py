"""The options that have no key of ours, as `args`."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from . import places
from .engines import any_of, of_all
from .flags import switched
from .reading import Reading, plain
from .words import Word

_FILE_FLAGS = re.compile(any_of(lambda adopter: adopter.file_flag_patterns))
_ADDING_UP = re.compile(any_of(lambda adopter: adopter.adding_flag_patterns))
_ROUTE_FLAGS = of_all(lambda adopter: adopter.route_flags)


def left_over(launch: Reading) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for option in launch.options:
        name, takes = option.name.removeprefix("--"), launch.flag_table.takes.get(option.name)
        values = [_value(launch, option.name, word) for word in option.values]
        if takes == "nothing" and values:
            values = [switched(option.values[0])]
        if name in args and (takes == "commas" or _ADDING_UP.fullmatch(option.name)):
            values = [*(args[name] if isinstance(args[name], list) else [args[name]]), *values]
        value = values[0] if len(values) == 1 else values or True
        if args.get(name, value) != value and not isinstance(value, list):
            launch.note(option.line, "hazard", f"`{option.name}` is given twice. The last one counts.")
        for flag, opposite in launch.flag_table.negations.items():
            if option.name in (flag, opposite):  # the later of the two counts
                args.pop((opposite if option.name == flag else flag).removeprefix("--"), None)
        args[name] = value
    return args


def _value(launch: Reading, flag: str, word: Word) -> Any:
    def mapped(text: str) -> str:
        is_path = launch.command.container and text.startswith("/") and flag not in _ROUTE_FLAGS
        is_file = _FILE_FLAGS.fullmatch(flag) or re.fullmatch(r"(\.\.?|~)/.*|\S+\.jinja2?", text)
        return places.host_path(word._replace(text=text), launch.command, launch.notes) if is_path or is_file else text

    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(word.text), dict) and found:
            json.dumps(found, ensure_ascii=False, allow_nan=False).encode()  # else it stays the text that it is
            return {key: mapped(item) if isinstance(item, str) else item for key, item in found.items()}
    name, path = parts.groups() if (parts := re.fullmatch(r"([\w.-]+=)(\.{0,2}/.*)", word.text)) else ("", word.text)
    return word.text if flag.endswith("revision") else plain(name + mapped(path))
