"""LoRA adapters and draft models, as vLLM's flags name them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..._types.flags import Flag
from ..._types.problems import BadInput
from ..._types.spec import ModelSpec
from ..base.companions import check_named_once

_DRAFT_TOKENS = 3
_DRAFT_FLAGS = ("--speculative-config.model", "--spec-model")


def _object(value: str) -> dict[str, Any]:
    try:
        found = json.loads(value)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _adapter(value: str) -> tuple[str, str]:
    found = _object(value)
    name, source = (found.get("name"), found.get("path")) if found else value.partition("=")[::2]
    if not (name and source and isinstance(name, str) and isinstance(source, str)):
        raise BadInput(f"`--lora-modules` in `args` takes NAME=PATH, not `{value[:100]}`. Or use the key `adapters`.")
    return name, source


def _adapter_value(name: str, source: str) -> str:
    """vLLM reads a value that has a comma as JSON."""
    plain = f"{name}={source}"
    return json.dumps({"name": name, "path": source}) if "," in plain or plain.count("=") > 1 else plain


def adapters_in(flags: Sequence[Flag]) -> dict[str, str]:
    """By the name that clients ask for."""
    return dict(_adapter(value) for flag in flags if flag.name == "--lora-modules" for value in flag.values)


def draft_in(flags: Sequence[Flag]) -> str | None:
    named = [flag.values[0] for flag in flags if flag.name in _DRAFT_FLAGS and flag.values]
    inside = [
        _object(flag.values[0]).get("model") for flag in flags if flag.name == "--speculative-config" and flag.values
    ]
    draft = next(reversed([*inside, *named]), None)
    return draft if isinstance(draft, str) and draft not in ("ngram", "[ngram]", "suffix") else None


def with_keys(spec: ModelSpec, flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    """The keys `adapters` and `draft` become flags, so that both ways to name them are planned alike."""
    check_named_once(spec, adapters_in(flags), draft_in(flags))
    if spec.adapters:
        flags += (Flag("--lora-modules", tuple(_adapter_value(*pair) for pair in spec.adapters)),)
    if spec.draft:
        theirs = [flag for flag in flags if flag.name == "--speculative-config" and flag.values]
        settings = _object(theirs[-1].values[0]) if theirs else {}
        if not any(flag.name == "--spec-tokens" for flag in flags):  # vLLM refuses to be told twice
            settings = {"num_speculative_tokens": _DRAFT_TOKENS, **settings}
        ours = Flag("--speculative-config", (json.dumps({**settings, "model": spec.draft}),))
        flags = (*(flag for flag in flags if flag not in theirs), ours)
    return flags


def with_paths(flag: Flag, paths: Mapping[str, str]) -> Flag:
    def moved(value: str) -> str:
        key = "path" if flag.name == "--lora-modules" else "model"
        if isinstance(source := (found := _object(value)).get(key), str):
            return value if paths.get(source, source) == source else json.dumps({**found, key: paths[source]})
        if flag.name != "--lora-modules":
            return paths.get(value, value)
        name, source = _adapter(value)
        return _adapter_value(name, paths.get(source, source))

    names_one = paths and flag.name in ("--lora-modules", "--speculative-config", *_DRAFT_FLAGS)
    return Flag(flag.name, tuple(map(moved, flag.values))) if names_one else flag
