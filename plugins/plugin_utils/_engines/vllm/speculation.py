"""The key `speculation`, as vLLM's flags. `auto` turns nothing on, as no kind is faster everywhere."""

from __future__ import annotations

import json

from ..._types.flags import Flag
from ..._types.spec import ModelSpec
from ..base.options import EngineOptions
from ..base.speculation import check_said_once
from .variants import VARIANTS

_FLAG = "--speculative-config"
_SETTINGS = {
    "mtp": {"method": "mtp", "num_speculative_tokens": 1},  # the one depth that every head is trained for
    "ngram": {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 4},
}


def with_speculation(spec: ModelSpec, flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    """The user's own settings, such as the depth, go on top of ours."""
    if not spec.speculation:
        return flags
    given = EngineOptions(spec, VARIANTS[0], flags)
    theirs = given.json(_FLAG)
    method = str(theirs.get("method") or given.value("--spec-method") or ("draft" if "model" in theirs else ""))
    kind = "mtp" if method.endswith("mtp") else "ngram" if method.startswith("ngram") else method
    check_said_once(spec, [kind] if kind else [])
    if kind or spec.speculation not in _SETTINGS:
        return flags
    settings = {**_SETTINGS[spec.speculation], **theirs}
    if given.has("--spec-tokens"):  # vLLM refuses to be told twice
        del settings["num_speculative_tokens"]
    return (*(flag for flag in flags if not flag.name.startswith(_FLAG)), Flag(_FLAG, (json.dumps(settings),)))
