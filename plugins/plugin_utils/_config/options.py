"""A model's `args` as one variant reads them."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any

from .._engines import ENGINES
from .._engines.base.options import EngineOptions
from .._types.flags import Flag
from .._types.problems import BadInput
from .._types.spec import ModelSpec
from .._types.variant import Phrases, Variant

_SAID_OTHERWISE = {
    **dict.fromkeys(("--model", "--model-url", "--hf-repo", "--hf-file", "--docker-repo", "--models-dir"), "model"),
    **dict.fromkeys(("--device", "--device-ids"), "gpus"),
    "--revision": "revision",
    "--uds": "listen",
}

_SPEC_FIELDS = {field.name for field in fields(ModelSpec)}


def engine_options(spec: ModelSpec, variant: Variant) -> EngineOptions:
    engine = ENGINES[variant.engine]
    flag_table = engine.flags
    own = flag_table.read(spec.args)
    subjects = {flag_table.subject(flag.name) for flag in own}
    # The last word wins among a variant's own flags: it may be based on another.
    defaults = {flag_table.subject(flag.name): flag for flag in flag_table.read(variant.args)}
    chosen: dict[str, Any] = {}
    passed = []
    for flag in [*own, *(flag for subject, flag in defaults.items() if subject not in subjects)]:
        if flag.name in _SAID_OTHERWISE:
            raise BadInput(f"`{flag.name}` in `args` is the plan's to set. Use the key `{_SAID_OTHERWISE[flag.name]}`.")
        if flag.name not in engine.owned_flags:
            passed += [] if flag in passed else [flag]
            continue
        field, parser, rival = engine.owned_flags[flag.name]
        if not flag.values or (len(flag.values) > 1 and field != "served_names"):
            raise BadInput(f"`{flag.name}` in `args` takes one value, and has {len(flag.values)}.")
        value = parser(flag.name, "\n".join(flag.values))
        if flag in own:
            _check_agrees(spec, flag.name, rival or field, value)
        if chosen.setdefault(field, value) != value:
            raise BadInput(f"`{flag.name}` is in `args` twice, with two values. Keep one.")
    keys = {field: chosen.pop(field) for field in _SPEC_FIELDS & set(chosen)}
    spec = replace(spec, **{field: value for field, value in keys.items() if getattr(spec, field) is None})
    options: EngineOptions = engine.options_type(spec, variant, _respelled(passed, variant), **chosen)
    return options.completed()


def _respelled(flags: list[Flag], variant: Variant) -> tuple[Flag, ...]:
    def parsed(phrases: Phrases) -> list[Flag]:
        return [Flag(name, tuple(values)) for name, *values in map(str.split, phrases)]

    for foreign, native in variant.respelled.items():
        if set(old := parsed(foreign)) <= set(flags):
            flags = [*(flag for flag in flags if flag not in old), *parsed(native)]
    return tuple(flags)


def _check_agrees(spec: ModelSpec, flag: str, key: str, value: object) -> None:
    if value is not None and getattr(spec, key, None) not in (None, value):
        raise BadInput(f"`{flag}` in `args` clashes with the key `{key}`. Keep one of them.")
