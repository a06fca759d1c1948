"""A model as vLLM makes it, with the user's flags: its config, its longest context and the type of its weights."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._model.model import Model, Part, config_shape
from ..._model.quantization import Quantization
from ..._model.shape import Layer, Numbers, Shape, section
from ..._model.text_config import text_config
from ..._types.problems import Findings, did_you_mean
from .options import VllmOptions
from .support import support_of, traits_of, unknown_layout

_UNSCALED_ROPE = ("su", "longrope", "llama3")
# What it can make of plain weights while it loads them, with the bits that a weight then takes.
_WHILE_LOADING = {
    **dict.fromkeys(("fp8", "fp8_per_tensor", "fp8_per_block", "fp8_per_channel"), ("fp8", 8.0)),
    "bitsandbytes": ("bitsandbytes", 4.5),
    "experts_int8": ("experts_int8", 8.0),
}
# These need weights that were saved so. By the flag's first word, the methods as the plan names them.
_SAVED_AS = {
    "awq": ("awq", "auto-round"),
    "gptq": ("gptq", "auto-round"),
    "compressed-tensors": ("compressed-tensors", "fp8", "nvfp4"),
    "modelopt": ("modelopt", "nvfp4"),
    "fp8": ("fp8",),
    "bitsandbytes": ("bitsandbytes",),
}
_QUANTIZATION_FILES = ("quantize_config.json", "quant_config.json", "hf_quant_config.json")


def as_loaded(options: VllmOptions, model: Model, findings: Findings) -> Model:
    if model.format == "gguf" or not model.files:
        return model
    config = _overridden(_from_params(model.config), options.json("--hf-overrides"))
    if options.has("--disable-sliding-window"):
        config = _overridden(config, _within_text(config, {"use_sliding_window": False}))
    if config != model.config:
        model = replace(model, config=config, shape=config_shape(config, model.attention_layers, model.sequence_limit))
    text, shape = text_config(config), model.shape
    is_encoder = "encoder" in traits_of(options.variant, model) or text.get("is_causal") is False
    # Beside images, that key only means that the prompt is read both ways.
    sees = config.keys() & {"vision_config", "vlm_config"}
    if is_encoder or (text.get("use_bidirectional_attention") in (True, "all") and not sees):
        shape = replace(shape, layers=tuple(layer._replace(kind="none") for layer in shape.layers))
    unknown = unknown_layout(options.variant, model) or shape.unknown
    shape = replace(shape, longest=_longest(options, model, text), unknown=unknown)
    _check_rope(options, findings)
    return _quantized(options, replace(model, shape=shape), findings)


def _from_params(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Mistral's params.json names no class."""
    if "dim" not in config or "model_type" in config or "architectures" in config:
        return config
    name = "MixtralForCausalLM" if config.get("moe") else "MistralForCausalLM"
    return {"architectures": [name], "max_position_embeddings": 128_000, **config}


def _overridden(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A part of the config takes keys one by one. Any other value is replaced whole."""
    result = dict(config)
    for key, value in overrides.items():
        is_part = key.endswith("_config") and isinstance(value, dict) and key != "quantization_config"
        result[key] = _merged(section(result, key), value) if is_part else value
        if key in ("rope_scaling", "rope_parameters"):  # two names of one thing
            result["rope_scaling"] = result["rope_parameters"] = value
    return result


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    both = {key: _merged(old[key], value) for key, value in new.items() if section(old, key) and section(new, key)}
    return {**old, **new, **both}


def _within_text(config: Mapping[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    return {"text_config": keys} if section(config, "text_config") else keys


def _ropes(text: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One, or one for each kind of layer."""
    rope = section(text, "rope_parameters") or section(text, "rope_scaling")
    return [part for part in rope.values() if isinstance(part, dict)] or [rope]


def _longest(options: VllmOptions, model: Model, text: Mapping[str, Any]) -> int | None:
    longest, factor = model.shape.longest, 1.0
    if not longest or model.sequence_limit:
        return longest
    if options.has("--disable-sliding-window"):
        longest = min(longest, Numbers(text)("sliding_window") or longest)
    is_scaled_already = any("gemma3" in family for family in model.shape.families)
    for rope in [] if is_scaled_already else _ropes(text):
        kind = str(rope.get("rope_type", rope.get("type")))
        if kind in _UNSCALED_ROPE or (("yarn" in kind or "deepseek" in kind) and not options.variant.multiplies_yarn):
            continue
        factor = rope["factor"] if Numbers(rope)("factor", most=4096) else factor
        longest = (kind == "yarn" and Numbers(rope)("original_max_position_embeddings")) or longest
    return int(longest * factor)


def _check_rope(options: VllmOptions, findings: Findings) -> None:
    rope = section(options.json("--hf-overrides"), "rope_parameters", "rope_scaling")
    is_flat = rope and not any(isinstance(part, dict) for part in rope.values())
    if is_flat and "rope_theta" not in rope and support_of(options.variant) and not options.variant.multiplies_yarn:
        findings.refuse(
            "engine",
            f"In vLLM {options.variant.version}, `hf-overrides` replaces all of the model's RoPE parameters. "
            "Add `rope_theta` from its config to them, or take the flag out to be told what works.",
        )


def stretching_overrides(model: Model, context: int) -> str | None:
    """The value of `hf-overrides` that gives this context by YaRN, in every release. None if the model has no RoPE."""
    text = text_config(model.config)
    ropes, trained = _ropes(text), Numbers(text)("max_position_embeddings")
    theta = ropes[0].get("rope_theta", text.get("rope_theta"))
    if len(ropes) > 1 or not trained or type(theta) not in (int, float):
        return None
    kind = ropes[0].get("rope_type", ropes[0].get("type", "default"))
    if kind not in ("default", "yarn"):
        return None
    original = Numbers(ropes[0])("original_max_position_embeddings") or trained
    factor = math.ceil(context / original)
    rope = {key: value for key, value in ropes[0].items() if key != "type"}
    rope |= {"rope_type": "yarn", "factor": float(factor), "original_max_position_embeddings": original}
    keys = {"max_position_embeddings": original * factor, "rope_parameters": {**rope, "rope_theta": theta}}
    return json.dumps(_within_text(model.config, keys))


def _quantized(options: VllmOptions, model: Model, findings: Findings) -> Model:
    wanted = (options.value("--quantization") or "").lower()
    if wanted and (support := support_of(options.variant)) and wanted not in (*support.quantizations, "none"):
        findings.refuse(
            "quantization",
            f"vLLM {options.variant.version} has no `quantization: {wanted[:40]}`."
            f"{did_you_mean(wanted, support.quantizations, 0.8)} Take the flag out, and the model's files decide.",
        )
    saved_as = _SAVED_AS.get(wanted.removeprefix("auto_").partition("_")[0])
    if not model.quantization and wanted in _WHILE_LOADING:
        method, bits = _WHILE_LOADING[wanted]
        kinds = ("experts.",) if method == "experts_int8" else ("layer.", "experts.")
        parts = {
            name: Part(part.loaded(bits / 8)) if name.startswith(kinds) else part for name, part in model.parts.items()
        }
        return replace(model, parts=parts, quantization=Quantization(method, int(bits)))
    have = model.quantization.method if model.quantization else "not quantized"
    has_own_file = not model.quantization and any(name in model.files for name in _QUANTIZATION_FILES)
    if saved_as and not have.startswith(saved_as) and not has_own_file:
        findings.refuse(
            "quantization",
            f"`args` says `quantization: {wanted}`, and its weights are {have} by its own files. Take the flag out.",
        )
    return model


def draft_layers(options: VllmOptions, shape: Shape) -> list[Layer]:
    """Those of a speculative head, which are like the model's own."""
    growing = [layer._replace(also_state=False) for layer in shape.layers if layer.kind == "full"]
    return growing[:1] * max(shape.draft_layers, 1) if options.uses_draft_head or options.draft_model else []
