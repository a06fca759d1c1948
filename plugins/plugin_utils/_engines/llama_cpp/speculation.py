"""The key `speculation`, as llama.cpp's flags."""

from __future__ import annotations

from ..._model.model import Model
from ..._types.flags import Flag, long_flag
from ..._types.spec import ModelSpec
from ..base.speculation import check_said_once
from .support import runs_head

SPECULATION_FLAGS = ("--spec-type", "--spec-default", "--model-draft", "--spec-draft-hf", "--spec-draft-n-max")
HEAD_TOKENS = 3  # its own default
_TYPES = {"mtp": "draft-mtp", "ngram": "ngram-mod"}


def with_speculation(spec: ModelSpec, flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    types = [word for flag in flags if flag.name == "--spec-type" for word in ",".join(flag.values).split(",")]
    kinds = {"mtp" if "mtp" in word else word.partition("-")[0] for word in types}
    kinds |= {"draft" for flag in flags if flag.name in ("--model-draft", "--spec-draft-hf") and "mtp" not in kinds}
    check_said_once(spec, kinds)
    name = _TYPES.get(spec.speculation or "")
    return (*flags, long_flag("spec-type", name)) if name and not types else flags


def has_head(model: Model) -> bool:
    return any(part.size for part in model.draft_parts()) and runs_head(model)
