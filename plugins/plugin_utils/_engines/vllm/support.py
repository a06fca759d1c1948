"""Which architectures a variant runs, and on which cards. `make oracle` records that from each release's own code."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ..._model.model import Model
from ..._model.shape import section
from ..._types.cards import dotted
from ..._types.problems import Findings
from ..._types.variant import Capability, LockFile
from .fork import fork_names
from .options import VllmOptions
from .variants import VARIANTS, VllmVariant

# vLLM runs one class for the other tasks of the same model too.
_TASK_SUFFIX = re.compile(r"For(?:CausalLM|ConditionalGeneration|\w+Classification|TextEncoding)$|(?:LMHead)?Model$")
_RECORDED = [variant for variant in VARIANTS if isinstance(variant.source, LockFile)][:2]


@dataclass(frozen=True)
class VllmSupport:
    traits: dict[str, list[str]]  # by architecture
    refused: dict[str, str]  # by architecture, the reason
    lacks_cards: dict[str, list[str]]  # by architecture, the compute capabilities at which it cannot be built
    inexact: list[str]  # architectures whose cache our estimate misses
    families: list[str]  # each `model_type` that it reads without the model's own code
    quantizations: list[str]  # all that it has
    without_e5m2: list[str]  # the checkpoints that refuse that cache
    whole_items: dict[str, dict[str, int]]  # by architecture, the tokens of each kind of input that one batch must hold
    lacks_cache: dict[
        str, dict[str, list[Any]]
    ]  # by architecture and cache, the compute capabilities; and its `widths`

    def lacks_cache_at(self, model: Model, cache: str, card: Capability) -> bool:
        """The choice of a backend also goes by the widths of the heads."""
        widths = sorted({layer.key_width for layer in model.shape.layers if layer.attends})
        names = [name for listed in model.architectures for name in (listed, *_relatives(listed))]
        found = [self.lacks_cache[name] for name in names if name in self.lacks_cache]
        return any(one["widths"] == widths and _as_asked(card) in one.get(cache, ()) for one in found)

    def class_for(self, model: Model) -> str | None:
        for name in model.architectures:
            for candidate in [name, *(() if name in self.refused else _relatives(name))]:
                if candidate in self.traits:
                    return candidate
        return None

    def reads(self, model: Model) -> bool:
        return "model_type" not in model.config or model.config["model_type"] in self.families

    def runs(self, model: Model, capabilities: Collection[Capability]) -> bool:
        name = self.class_for(model)
        return bool(name and self.reads(model) and not self.first_lacking(name, capabilities))

    def first_lacking(self, name: str, capabilities: Collection[Capability]) -> Capability | None:
        return min((card for card in capabilities if _as_asked(card) in self.lacks_cards.get(name, ())), default=None)


def _relatives(name: str) -> list[str]:
    stem = _TASK_SUFFIX.sub("", name)
    return [stem + end for end in ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel", "Model") if stem != name]


def _as_asked(card: Capability) -> str:
    """The oracle asks about one card of each generation from Hopper on."""
    return dotted((card[0], 0) if card[0] >= 9 else card)


@cache
def _load(lock: str) -> VllmSupport:
    return VllmSupport(**json.loads((Path(__file__).with_name(f"{lock}.json")).read_bytes()))


def support_of(variant: VllmVariant) -> VllmSupport | None:
    """None for a release that has not been asked."""
    return _load(variant.source.name) if isinstance(variant.source, LockFile) else None


def _sources(variant: VllmVariant) -> list[VllmSupport]:
    return [support for asked in (variant, *_RECORDED) if (support := support_of(asked))]


@lru_cache(maxsize=256)  # the search asks for each number of cards
def traits_of(variant: VllmVariant, model: Model) -> frozenset[str]:
    """By this release, or else by any that knows the architecture. `relative` marks another class of the same model."""
    for support in _sources(variant):
        if name := support.class_for(model):
            return frozenset([*support.traits[name], "listed" if name in model.architectures else "relative"])
    return frozenset()


def unknown_layout(variant: VllmVariant, model: Model) -> str | None:
    """Why our estimate of the cache is only a guess."""
    if not model.files:
        return None
    for support in _sources(variant):
        if name := support.class_for(model):
            lacks_state = {"hybrid", "attention_free"} & {*support.traits[name]} and not model.shape.state.kernel > 1
            is_inexact = name in support.inexact or (lacks_state and not model.shape.has_state)
            return f"the plan does not reproduce that of {name}" if is_inexact else None
    return f"the architecture {_name(model)} is unknown here"


def _name(model: Model) -> str:
    return next(iter(model.architectures), None) or next(iter(model.shape.families), "(unnamed)")[:60]


def check_support(options: VllmOptions, model: Model, cards: Collection[Capability], findings: Findings) -> bool:
    """Whether the variant is sure to run it."""
    variant, support = options.variant, support_of(options.variant)
    if (names := fork_names(variant)) and model.architectures:
        return _check_fork(variant, model, names.architectures, findings)
    if not support or not model.architectures:
        return True
    start, name = f"Variant {variant.name}, which is vLLM {variant.version},", support.class_for(model)
    has_own_code = bool(section(model.config, "auto_map"))
    trusted = options.has("--trust-remote-code", "--config")  # we do not read that file of flags
    if name and not support.reads(model) and has_own_code and not trusted:
        findings.refuse(
            "engine",
            f"{start} reads its config only with the model's own Python code. "
            "If you trust that code, put `trust-remote-code: true` in `args`.",
        )
    if name and (lacking := support.first_lacking(name, cards)):
        ways = _ways_out(options, model, cards) or _cards_that_do(support, name)
        findings.refuse("engine", f"{start} cannot run {name} at compute capability {dotted(lacking)}. {ways}")
        return False
    if name and (support.reads(model) or has_own_code):
        return True
    reason = support.refused.get(model.architectures[0])
    ways = _ways_out(options, model, cards)
    is_newer = not (name or support.reads(model)) and any(other.class_for(model) for other in _sources(variant))
    if (reason or is_newer or (ways and not support.reads(model))) and not (has_own_code and trusted and not ways):
        findings.refuse("engine", f"{start} {reason or 'does not know'} {_name(model)}. {ways or _TRY_GGUF}")
    elif ways:
        findings.warn("engine", f"{start} has no code of its own for {_name(model)}, so it may not start. {ways}")
    return False


def _check_fork(variant: VllmVariant, model: Model, known: Collection[str], findings: Findings) -> bool:
    if any(candidate in known for name in model.architectures for candidate in (name, *_relatives(name))):
        return True
    findings.warn(
        "engine",
        f"An earlier commit of variant {variant.name} lacks {_name(model)}, so it may not start. "
        "The engine is asked on the host, before any unit changes.",
    )
    return False


_TRY_GGUF = "Serve a GGUF of it in llama.cpp, or add a release that runs it to `llm_engines`."


def _ways_out(options: VllmOptions, model: Model, cards: Collection[Capability]) -> str:
    for other in _RECORDED:
        if other.source != options.variant.source and (support := support_of(other)) and support.runs(model, cards):
            needs = f"driver {other.least_driver} and compute capability {dotted(min(other.architectures))}"
            unpin = " Take `variant` out to get it." if options.spec.variant else ""
            return f"Variant {other.name} runs it, and needs {needs} or later.{unpin}"
    return ""


def _cards_that_do(support: VllmSupport, name: str) -> str:
    able = [dotted(card) for card in _RECORDED[0].architectures if not support.first_lacking(name, [card])]
    return f"It runs at compute capability {', '.join(able)}. {_TRY_GGUF}" if able else _TRY_GGUF
