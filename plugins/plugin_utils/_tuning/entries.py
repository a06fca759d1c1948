"""Edits, as the keys that a user would put into a model's entry."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from .._config.args import parse_args
from .._engines.base.candidates import Edit
from .._types.flags import FlagTable


def edited_keys(entry: Mapping[str, Any], edits: Iterable[Edit], table: FlagTable) -> dict[str, Any]:
    """Each replaces the entry's own, so `args` is whole. It stays a mapping if it is one, and else becomes a line."""
    keys: dict[str, Any] = {}
    flags: dict[str, object] = {}
    for edit in edits:
        keys |= edit.keys
        flags |= edit.flags
    typed = entry.get("args") or {}
    added = {name: value for name, value in flags.items() if value is not None}

    def stays(name: str) -> bool:
        return table.long_name(name).partition(".")[0] not in flags

    if isinstance(typed, Mapping):
        kept = {name: value for name, value in typed.items() if stays(str(name).strip())}
        args: object = kept | {name.removeprefix("--"): value for name, value in added.items()}
        return {**keys, "args": args} if args != typed else keys
    given = parse_args("args", typed)
    if not added and all(stays(flag.name) for flag in given):
        return keys
    words = [word for flag in table.read(one for one in given if stays(one.name)) for word in (flag.name, *flag.values)]
    words += [
        word for name, value in added.items() for word in (name, value if isinstance(value, str) else json.dumps(value))
    ]
    return {**keys, "args": shlex.join(words)}
