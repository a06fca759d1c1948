"""The types of weights and cache that are safe in vLLM for a model on given cards. A capability of None is the CPU."""

from __future__ import annotations

import re

from ..._model.model import Model
from ..._types.cards import dotted
from ..._types.problems import BadInput, Findings, did_you_mean, listed
from ..._types.variant import ADA, AMPERE, TURING, Capability
from ..base.setup import WIDTHS, Types
from .options import VllmOptions
from .quantization import GGUF_INSTEAD, check_quantization
from .support import support_of

_WIDEST_ON_TURING = 256  # https://github.com/vllm-project/vllm/issues/57712
_OVERFLOW_IN_FLOAT16 = frozenset({"gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2", "plamo2"})
_LARGE_SHARED_MEMORY = ((8, 0), (9, 0), (10, 0))


def vllm_dtype(
    options: VllmOptions, model: Model, capability: Capability | None, findings: Findings
) -> tuple[str, str]:
    """The type and the reason for it. These limits hold for every variant."""
    wanted, quantization = options.spec.dtype, model.quantization
    if wanted and wanted not in WIDTHS:
        raise BadInput(
            f"`dtype` cannot be `{wanted}` in vLLM.{did_you_mean(wanted, WIDTHS)} Use {listed(WIDTHS, 'or')}."
        )
    obstacles = {}
    if capability and capability < AMPERE:
        obstacles["bfloat16"] = f"bfloat16 needs compute capability 8.0, and the cards have {dotted(capability)}"
    elif options.value("--quantization") in ("awq", "gptq") or model.format == "gguf":
        obstacles["bfloat16"] = "these kernels take no bfloat16"
    if family := next((name for name in model.shape.families if name in _OVERFLOW_IN_FLOAT16), None):
        obstacles["float16"] = f"{family} overflows in float16, and then looks healthy and answers with empty text"
    widest = max(layer.key_width for layer in model.shape.layers)
    if quantization and model.format != "gguf":
        obstacles["float32"] = f"{quantization.method} weights do not run in float32"
    elif capability and widest >= 256 and capability not in _LARGE_SHARED_MEMORY:
        obstacles["float32"] = f"its {widest}-wide heads do not fit the cards' shared memory in float32"

    order = ["float16", "bfloat16"] if model.dtype == "float16" else ["bfloat16", "float16"]
    safe = [name for name in [*order, "float32"] if name not in obstacles]
    if wanted in obstacles:
        way_out = (
            f"Take `dtype` out to get {safe[0]}, or {GGUF_INSTEAD}" if safe else f"No type is safe: {GGUF_INSTEAD}"
        )
        findings.refuse("dtype", f"It cannot run in {wanted}: {obstacles[wanted]}. {way_out}.")
    if wanted:
        return wanted, f"{wanted}, as asked"
    if not safe:
        findings.refuse(
            "dtype", f"No type is safe in vLLM here: {'; '.join(obstacles.values())}. Instead, {GGUF_INSTEAD}."
        )
        return "float16", "float16, though no type is safe"
    passed_over = [obstacles[name] for name in order if name in obstacles]
    if safe[0] == "float32":
        findings.warn("dtype", f"float32 doubles its weights and cache. For a cheaper way, {GGUF_INSTEAD}.")
    if safe[0] != order[0]:
        return safe[0], f"{safe[0]}, because {'; '.join(passed_over)}"
    return safe[0], f"{safe[0]}, the model's own type" if safe[0] == model.dtype else f"{safe[0]}, which the cards run"


def vllm_types(
    options: VllmOptions, model: Model, dtype: str, reason: str, capability: Capability | None, findings: Findings
) -> Types:
    widest = max((layer.key_width for layer in model.shape.layers if layer.value_width), default=0)
    if capability == TURING and widest > _WIDEST_ON_TURING:
        findings.refuse(
            "engine",
            f"Its {widest}-wide heads do not fit the shared memory of cards with compute capability 7.5. "
            f"Use cards of 8.0 or later, or {GGUF_INSTEAD}.",
        )
    if dtype == "float32" and not options.variant.float32:
        findings.refuse(
            "dtype", f"Variant {options.variant.name} does not run float32. Take `variant` out, or {GGUF_INSTEAD}."
        )
    if model.quantization and capability:
        check_quantization(options, model, capability, dtype, findings)
    asked = model.quantization and model.quantization.cache and model.quantization.scales_cache
    if asked and not options.variant.overrides_cache and not (options.spec.kv_cache_dtype or "").startswith("fp8"):
        findings.refuse(
            "dtype",
            f"Its checkpoint asks for an fp8 cache, and variant {options.variant.name} heeds that whatever "
            "`kv_cache_dtype` says. Set `kv_cache_dtype: fp8`, or use another build of the model.",
        )
    cache = _vllm_cache(options, capability, findings) or dtype
    is_latent = any(layer.attends and not layer.value_width for layer in model.shape.layers)
    if is_latent and cache.startswith("fp8") and capability and AMPERE <= capability < ADA:
        findings.refuse(
            "dtype",
            f"With latent attention, an fp8 cache needs compute capability 8.9; the cards have {dotted(capability)}. "
            "Take `kv_cache_dtype` out.",
        )
    elif cache.startswith("fp8") and capability:
        _check_fp8_cache(options, model, cache, capability, findings)
    return Types(dtype, cache, cache, reason=reason)


def _check_fp8_cache(options: VllmOptions, model: Model, cache: str, card: Capability, findings: Findings) -> None:
    if not (support := support_of(options.variant)):
        return
    release, weights = f"vLLM {options.variant.version}", model.quantization
    if cache == "fp8_e5m2" and weights:
        name = weights.method
        if weights.scales_cache:
            name = f"compressed-tensors {'int4' if 'int' in name else 'fp8'}"
        if name in support.without_e5m2 or weights.cache:
            findings.refuse(
                "dtype", f"{release} has no fp8_e5m2 cache for {weights.method} weights. Set `kv_cache_dtype: fp8`."
            )
    names_backend = options.has("--attention-backend", "--attention-config")
    if not names_backend and support.lacks_cache_at(model, cache.removesuffix("_e4m3"), card):
        findings.refuse(
            "dtype",
            f"The attention that {release} takes for {model.architectures[0]} has no {cache} cache at compute "
            f"capability {dotted(card)}. Take `kv_cache_dtype` out.",
        )


def _vllm_cache(options: VllmOptions, capability: Capability | None, findings: Findings) -> str | None:
    wanted, variant = options.spec.kv_cache_dtype, options.variant
    if wanted and re.fullmatch(r"float32|q[458]_[01]|iq4_nl", wanted):
        findings.refuse("dtype", f"vLLM has no {wanted} cache. Use fp8, take `kv_cache_dtype` out, or {GGUF_INSTEAD}.")
    elif wanted == "bfloat16" and capability and capability < AMPERE:
        findings.refuse("dtype", "A bfloat16 cache needs compute capability 8.0. Take `kv_cache_dtype` out.")
    elif wanted and wanted not in (*WIDTHS, "fp8", "fp8_e4m3", "fp8_e5m2", "fp8_ds_mla"):
        findings.warn("dtype", f"The cache type {wanted} is unknown here, so it is counted as 16 bits and not checked.")
    elif wanted and wanted.startswith("fp8") and capability:
        backend = (options.value("--attention-backend") or "").upper()
        by_backend = {"TRITON_ATTN": ADA, "FLASH_ATTN": (99, 0) if wanted == "fp8_e5m2" else (9, 0)}
        if capability < variant.least_for_fp8_cache:
            findings.refuse(
                "dtype",
                f"An {wanted} cache needs compute capability {dotted(variant.least_for_fp8_cache)} in variant "
                f"{variant.name}; "
                f"the cards have {dotted(capability)}. Take `kv_cache_dtype` out.",
            )
        elif variant.least_for_fp8_cache >= AMPERE and capability < by_backend.get(backend, (0, 0)):
            findings.refuse(
                "dtype",
                f"The attention backend {backend} has no {wanted} cache at compute capability {dotted(capability)}. "
                "Take `attention-backend` or `kv_cache_dtype` out.",
            )
    return variant.plain_fp8_cache if wanted == "fp8" else wanted
