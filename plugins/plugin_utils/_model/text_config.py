"""The language model's part of a config, as transformers reads it. `make oracle` records what its classes fill in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .shape import section

_TEXT_PARTS = ("text_config", "llm_config", "language_config", "thinker_config", "decoder_config", "vlm_config")


@cache
def _config_classes() -> dict[str, Any]:
    classes: dict[str, Any] = json.loads(Path(__file__).with_name("config_classes.json").read_bytes())
    return classes


def _parts(config: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """From the outermost."""
    parts = [config]
    while len(parts) < 4 and any(isinstance(parts[-1].get(key), dict) for key in _TEXT_PARTS):
        parts.append(section(parts[-1], *_TEXT_PARTS))
    return parts


def families_of(config: Mapping[str, Any]) -> tuple[str, ...]:
    """The values of `model_type`, from the language model's own."""
    parts = _parts(config)
    named = [str(part["model_type"]) for part in reversed(parts) if "model_type" in part]
    implied = named and "model_type" not in parts[-1] and _config_classes().get(named[0], {}).get("text")
    return (implied, *named) if implied else tuple(named)


def text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A key that the file sets to null stays so. `usual_layer_types` repeats where the file has no list of its own."""
    known = _config_classes().get(next(iter(families_of(config)), ""), {})
    *outer, own = _parts(config)
    given = {key: value for part in outer for key, value in part.items() if value is not None}
    tying = {key: given[key] for key in given.keys() & {"tie_word_embeddings"}}
    merged = {**given, **known.get("defaults", {}), **tying, **own, "usual_layer_types": known.get("layer_types")}
    aliases = known.get("aliases", {})
    merged |= {real: own[alias] for alias, real in aliases.items() if alias in own}
    return merged | {alias: merged[real] for alias, real in aliases.items() if real in merged}
