"""What llama.cpp runs and converts, and what it knows of each architecture. `make oracle` records that."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..._model.gguf_shape import from_gguf
from ..._model.model import Model
from ..._model.shape import Layer, Numbers, section
from ..._types.problems import Findings
from .variants import NATIVE, PACKAGED, LlamaCppVariant

_PATTERN, _WINDOW = "attention.sliding_window_pattern", "attention.sliding_window"


@dataclass(frozen=True)
class LlamaCppSupport:
    built: list[str]  # the architectures of the commit that we build
    packaged: list[str]  # and of the release for the CPU
    converts: dict[str, str]  # by a class of transformers, its architecture
    projectors: list[str]  # the classes for which the converter also writes a projector
    windows: dict[str, tuple[int, bool, int]]  # the period of full attention, whether that comes first, and a width
    cacheless: list[str]
    own_cache: list[str]
    heads: list[str]  # the architectures whose head for speculation it runs
    split_modes: list[str]  # that its CUDA backend has
    never_by_tensor: list[str]
    without_flash_attention: list[str]
    flash_attention_widths: list[int]  # of keys
    fast_caches: list[str]  # the pairs of types for which flash attention has a kernel of its own
    tensor_types: list[int]


@cache
def _support() -> LlamaCppSupport:
    return LlamaCppSupport(**json.loads(Path(__file__).with_name("support.json").read_bytes()))


def architecture_of(model: Model) -> str | None:
    """As a GGUF names it."""
    if model.format == "gguf":
        return next(iter(model.architectures), None)
    inner = Numbers(section(model.config, "text_config")).items("architectures")
    return next(
        filter(None, (_support().converts.get(str(name)) for name in [*inner[:1], *model.architectures[:1]])), None
    )


def converts_projector(model: Model) -> bool:
    inner = Numbers(section(model.config, "vision_config")).items("architectures")
    return any(str(name) in _support().projectors for name in inner[:1] or model.architectures[:1])


def runs_head(model: Model) -> bool:
    return architecture_of(model) in _support().heads


def split_modes_for(model: Model | None) -> list[str]:
    is_whole = model and architecture_of(model) in _support().never_by_tensor
    return [mode for mode in _support().split_modes if not (is_whole and mode == "tensor")]


def lacks_flash_attention(model: Model) -> bool:
    """On a card, for an architecture that it knows."""
    widths = {layer.key_width for layer in model.shape.layers if layer.attends and layer.value_width}
    has_no_kernel = not model.shape.unknown and not widths <= {*_support().flash_attention_widths}
    return has_no_kernel or architecture_of(model) in _support().without_flash_attention


def is_fast_cache(key: str, value: str) -> bool:
    return f"{key}-{value}" in _support().fast_caches


def is_encoder(model: Model) -> bool:
    return architecture_of(model) in _support().cacheless or model.config.get("attention.causal") is False


def as_loaded(model: Model) -> Model:
    name, shape, support = architecture_of(model) or "", model.shape, _support()
    if model.format == "gguf" and name in support.windows and not isinstance(model.config.get(_PATTERN), list):
        period, full_first, width = support.windows[name]
        period = Numbers(model.config)(_PATTERN) or period
        pattern = [bool((number + (not full_first)) % period) for number in range(len(shape.layers))]
        shape = from_gguf({_WINDOW: width, **model.config, _PATTERN: pattern})
    if is_encoder(model):
        shape = replace(shape, layers=(Layer("none"),) * len(shape.layers))
    if name in support.own_cache:
        shape = replace(shape, unknown=f"llama.cpp has a kind of its own for {name}")
    elif model.files and name not in support.built:
        shape = replace(shape, unknown=shape.unknown or f"the architecture {name or '(unnamed)'} is unknown here")
    return replace(model, shape=shape)


def check_support(variant: LlamaCppVariant, model: Model, subject: str, findings: Findings) -> None:
    name, support = architecture_of(model), _support()
    if model.format != "gguf" and "params.json" in model.files and "config.json" not in model.files:
        findings.refuse(
            "engine",
            f"{subject} has no config.json, without which we cannot convert it for llama.cpp. "
            "Serve it in vLLM, which needs a card, or name a GGUF of it.",
        )
    if variant.support_recorded and (foreign := sorted({*model.tensor_types} - {*support.tensor_types})):
        findings.refuse(
            "quantization",
            f"{subject} has tensors of type {foreign[0]}, which llama.cpp {variant.version} does not know. "
            "Name another quantization, or add the fork that made this one to `llm_engines`.",
        )
    if not model.architectures:
        return
    if not name:
        findings.refuse(
            "engine",
            f"{subject} is {model.architectures[0]}, which llama.cpp's converter cannot read. "
            "Serve it in vLLM, which needs a card, or name a GGUF of it.",
        )
    elif variant.source == PACKAGED.source and name not in support.packaged and name in support.built:
        findings.refuse(
            "engine",
            f"{subject} has the architecture {name}, which llama.cpp {variant.version} does not know. "
            f"Use variant {NATIVE.name}, which does.",
        )
    elif name not in support.built and variant.support_recorded:
        findings.refuse(
            "engine",
            f"{subject} has the architecture {name}, which llama.cpp {variant.version} does not know. "
            "Add a release or a fork that does to `llm_engines`.",
        )
