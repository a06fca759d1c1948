"""Reads a list of models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ...module_utils._contract.paths import NO_P2P_VARIABLE
from .._types import parsers
from .._types.problems import BadInput, Problem, error, listed
from .._types.spec import ModelSpec
from .declaration import Declared
from .keys import KEYS_OF_A_MODEL, KEYS_OF_THE_LAB, REQUIRED_KEYS

MODEL_LIMIT = 256
_KEY_SPELLINGS = {"max_model_len": "context", "max-model-len": "context"}
_MEANT = {
    "gpu": "gpus", "cards": "gpus", "device": "gpus", "host": "listen", "path": "model", "ctx": "context",
    "ctx_size": "context", "environment": "env", "extra_args": "args", "max_num_seqs": "concurrency",
    "lora": "adapters", "loras": "adapters", "draft_model": "draft", "ttl": "idle_timeout",
    "alias": "served_names", "api_key": "llm_api_key", "hf_token": "llm_hf_token", "token": "llm_hf_token",
}  # fmt: skip


def parse_specs(value: object) -> tuple[list[ModelSpec], list[Problem]]:
    """The entries that are sound, in the order of their names, and all that is wrong with the others."""
    found, problems = read_entries("llm_models", value, KEYS_OF_A_MODEL, MODEL_LIMIT)
    return [spec for spec, _ in found], problems


def read_entries(
    variable: str, value: object, keys: Mapping[str, Declared], limit: int
) -> tuple[list[tuple[ModelSpec, dict[str, Any]]], list[Problem]]:
    """Each spec comes with the values of those `keys` that are not a model's own."""
    if not isinstance(value, list):
        removal = f"Write `{variable}: []` to remove all models."
        fix = removal if parsers.is_blank(value) else "Start each model with `- name:`."
        raise BadInput(f"`{variable}` must be a list, but is {parsers.kind_of(value)}. {fix}")
    if len(value) > limit:
        raise BadInput(
            f"`{variable}` has {len(value)} models. The limit is {limit}{' a host' if limit == MODEL_LIMIT else ''}."
        )
    found, problems = [], []
    for position, entry in enumerate(value, 1):
        fields, mistakes = _read_entry(entry, keys)
        name, further = fields.get("name"), {key: fields.pop(key) for key in fields.keys() - KEYS_OF_A_MODEL.keys()}
        mistakes = mistakes or _contradictions(ModelSpec(**fields))
        problems += [error(name, "input", text if name else f"Model {position}: {text}") for text in mistakes]
        found += [] if mistakes else [(ModelSpec(**fields), further)]
    for unit, count in Counter(spec.unit for spec, _ in found).items():
        if count > 1:
            names = [spec.name for spec, _ in found if spec.unit == unit]
            message = f"The names {listed(names)} make the same unit, {unit}. Rename one; `served_names` may be equal."
            problems.append(error(names[0], "input", message))
            found = [pair for pair in found if pair[0].unit != unit]
    return sorted(found, key=lambda pair: pair[0].name), problems


def _read_entry(entry: object, keys: Mapping[str, Declared]) -> tuple[dict[str, Any], list[str]]:
    if not isinstance(entry, Mapping):
        return {}, [f"It must be a mapping with `name` and `model`, but is {parsers.kind_of(entry)}."]
    fields: dict[str, Any] = {}
    mistakes, meant = [], ""
    for typed, value in entry.items():
        key = _KEY_SPELLINGS.get(typed, str(typed).replace("-", "_"))
        try:
            if key in KEYS_OF_THE_LAB and key not in keys:
                raise BadInput(f"`{key}` is a key of `llm_lab_models`. Move the entry there, or take the key out.")
            if key not in keys:
                name, hint = parsers.unknown_key(typed, value, keys)
                if key in _MEANT:
                    name, hint = typed, f" Did you mean `{_MEANT[key]}`?"
                meant += hint
                raise BadInput(f"`{name}` is not a key.{hint or ' Flags of the engine go under `args`.'}")
            parser = keys[key].parser
            found = parser(key, value) if parser else value
            if fields.setdefault(key, found) != found:
                raise BadInput(f"`{typed}` and `{key}` are the same key, with two values. Keep one.")
        except BadInput as mistake:
            mistakes.append(mistake.message)
    if fields.get("state") == "absent":
        fields.setdefault("model", "/")
    missing = [key for key in REQUIRED_KEYS if key not in {*entry, *fields} and f"`{key}`" not in meant]
    mistakes += [f"`{key}` is missing. Every model needs `name` and `model`." for key in missing]
    return fields, mistakes


def _contradictions(spec: ModelSpec) -> list[str]:
    named = len(spec.gpus.selectors)
    cases = {
        f"`{NO_P2P_VARIABLE}` in `env` contradicts `p2p`. Keep one of them.": (
            spec.p2p is not None and dict(spec.env).get(NO_P2P_VARIABLE) == str(int(spec.p2p))
        ),
        f"`gpus` lists {named} cards and `gpu_count` is {spec.gpu_count}. Take `gpu_count` out.": (
            spec.gpus.kind == "exactly" and spec.gpu_count not in (None, named)
        ),
        "`gpu_count` has no meaning with `gpus: cpu`. Take one out.": spec.gpus.kind == "cpu" and spec.gpu_count,
        "A model over several `hosts` cannot be on demand, as a request reaches only one. Use `state: started`.": (
            spec.spans and spec.on_demand
        ),
        "A name in `adapters` is also the model's own. Rename one.": set(dict(spec.adapters)) & set(spec.names),
        "`revision` is for hub models, and `model` is a path. Take it out.": (
            isinstance(spec.model, str) and spec.revision != "main"
        ),
    }
    return [message for message, applies in cases.items() if applies and spec.state != "absent"]
