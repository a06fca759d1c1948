"""The types of weights and cache that are safe for a model on given cards. A capability of None is the CPU."""

from __future__ import annotations

from dataclasses import dataclass

from .._hosts.cards import dotted
from .._models.model import Model
from .._problems import BadInput, Findings, did_you_mean, listed
from .._wishes.request import Request
from .table import KNOWN_METHODS, Capability, Locked, OwnBinary

WIDTHS = {"float16": 2, "bfloat16": 2, "float32": 4}
LLAMA_CPP_WIDTHS = {
    **WIDTHS, "q8_0": 34 / 32, "q5_1": 24 / 32, "q5_0": 22 / 32, "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32,
}  # fmt: skip
LLAMA_CPP_NAMES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
GGUF_INSTEAD = "serve a GGUF of it, or set `engine: llama_cpp`"

_AMPERE = (8, 0)
_OVERFLOW_IN_FLOAT16 = frozenset({"gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2", "plamo2"})
_LARGE_SHARED_MEMORY = ((8, 0), (9, 0), (10, 0))
_CONVERTER_READS = ("fp8", "gptq", "compressed-tensors", "modelopt", "nvfp4", "mxfp4", "bitnet")


@dataclass(frozen=True)
class Types:
    dtype: str | None  # None for a GGUF, which has its own
    key: str
    value: str
    flash_attention: str | None = None
    reason: str | None = None


def vllm_dtype(request: Request, model: Model, capability: Capability | None, findings: Findings) -> tuple[str, str]:
    """The type and the reason for it. These limits hold for every row."""
    wanted, quantization = request.wish.dtype, model.quantization
    if wanted and wanted not in WIDTHS:
        raise BadInput(
            f"`dtype` cannot be `{wanted}` in vLLM.{did_you_mean(wanted, WIDTHS)} Use {listed(WIDTHS, 'or')}."
        )
    obstacles = {}
    if capability and capability < _AMPERE:
        obstacles["bfloat16"] = f"bfloat16 needs compute capability 8.0, and the cards have {dotted(capability)}"
    elif request.value("--quantization") in ("awq", "gptq") or model.format == "gguf":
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
        findings.doubt("dtype", f"float32 doubles its weights and cache. For a cheaper way, {GGUF_INSTEAD}.")
    if safe[0] != order[0]:
        return safe[0], f"{safe[0]}, because {'; '.join(passed_over)}"
    return safe[0], f"{safe[0]}, the model's own type" if safe[0] == model.dtype else f"{safe[0]}, which the cards run"


def vllm_types(request: Request, model: Model, capability: Capability | None, findings: Findings) -> Types:
    dtype, reason = vllm_dtype(request, model, capability, findings)
    if dtype == "float32" and not request.row.float32:
        findings.refuse("dtype", f"Row {request.row.name} does not run float32. Take `variant` out, or {GGUF_INSTEAD}.")
    if model.quantization and capability:
        _check_method(request, model, capability, dtype, findings)
    cache = _vllm_cache(request, capability, findings) or dtype
    return Types(dtype, cache, cache, reason=reason)


def _check_method(request: Request, model: Model, capability: Capability, dtype: str, findings: Findings) -> None:
    assert model.quantization
    row, name, group = request.row, model.quantization.method, model.quantization.group
    method, weights = row.methods.get(name), f"Its weights are {name}, by its own files,"
    if method is None and name in KNOWN_METHODS and isinstance(row.source, Locked):
        findings.refuse("quantization", f"{weights} which row {row.name} lacks. Take `variant` out, or {GGUF_INSTEAD}.")
    elif method is None or not method.confirmed:
        findings.doubt("quantization", f"{weights} and it is not known whether row {row.name} runs them.")
    elif capability < method.least:
        findings.refuse(
            "quantization",
            f"{weights} and need compute capability {dotted(method.least)} in row {row.name}; the cards have "
            f"{dotted(capability)}. Use another build of the model, the sm70 row on Volta, or a GGUF in llama.cpp.",
        )
    elif method.groups and group not in method.groups:
        findings.refuse(
            "quantization",
            f"{weights} in groups of {group or 'a whole channel'}; row {row.name} takes groups of "
            f"{listed(method.groups, 'or')}. Use another build of the model, or a GGUF in llama.cpp.",
        )
    elif method.bfloat16_only and dtype != "bfloat16":
        findings.refuse("dtype", f"{weights} and run only in bfloat16. Take `dtype` out.")


def _vllm_cache(request: Request, capability: Capability | None, findings: Findings) -> str | None:
    wanted, row = request.wish.kv_cache_dtype, request.row
    if wanted in LLAMA_CPP_WIDTHS and wanted not in ("float16", "bfloat16"):
        findings.refuse("dtype", f"vLLM has no {wanted} cache. Use fp8, take `kv_cache_dtype` out, or {GGUF_INSTEAD}.")
    elif wanted == "bfloat16" and capability and capability < _AMPERE:
        findings.refuse("dtype", "A bfloat16 cache needs compute capability 8.0. Take `kv_cache_dtype` out.")
    elif wanted and wanted not in (*WIDTHS, "fp8", "fp8_e4m3", "fp8_e5m2", "fp8_ds_mla"):
        findings.doubt(
            "dtype", f"The cache type {wanted} is unknown here, so it is counted as 16 bits and not checked."
        )
    elif wanted and wanted.startswith("fp8") and capability:
        backend = (request.value("--attention-backend") or "").upper()
        by_backend = {"TRITON_ATTN": (8, 9), "FLASH_ATTN": (99, 0) if wanted == "fp8_e5m2" else (9, 0)}
        if capability < row.least_for_fp8_cache:
            findings.refuse(
                "dtype",
                f"An {wanted} cache needs compute capability {dotted(row.least_for_fp8_cache)} in row {row.name}; "
                f"the cards have {dotted(capability)}. Take `kv_cache_dtype` out.",
            )
        elif row.least_for_fp8_cache >= _AMPERE and capability < by_backend.get(backend, (0, 0)):
            findings.refuse(
                "dtype",
                f"The attention backend {backend} has no {wanted} cache at compute capability {dotted(capability)}. "
                "Take `attention-backend` or `kv_cache_dtype` out.",
            )
    return row.plain_fp8_cache if wanted == "fp8" else wanted


def llama_cpp_types(request: Request, model: Model, capability: Capability | None, findings: Findings) -> Types:
    key, value = request.key_type or "float16", request.value_type or "float16"
    for cache in (key, value):
        if cache not in LLAMA_CPP_WIDTHS:
            names = [LLAMA_CPP_NAMES.get(name, name) for name in LLAMA_CPP_WIDTHS]
            findings.refuse("dtype", f"llama.cpp has no {cache} cache. Use {listed(names, 'or')}.")
        elif cache not in WIDTHS and any(layer.key_width % 32 for layer in model.shape.layers):
            findings.refuse("dtype", f"A {cache} cache needs heads that are a multiple of 32 wide. Use an f16 cache.")
    flash_attention = request.flash_attention
    if value not in WIDTHS:
        flash_attention = flash_attention if flash_attention == "off" else "on"
        if flash_attention == "off":
            findings.refuse("dtype", f"A {value} V cache needs flash attention. Take `flash-attn` out of `args`.")
    if capability and flash_attention != "off" and not isinstance(request.row.source, OwnBinary):
        if key != value:
            findings.refuse(
                "dtype",
                f"Flash attention is built for equal K and V types, not {key} and {value}. Set `kv_cache_dtype`.",
            )
        elif key not in (*WIDTHS, "q8_0", "q4_0"):
            findings.doubt(
                "dtype", f"Flash attention is not built for a {key} cache, so it will be slow. Use q8_0 or q4_0."
            )
    dtype = _converted_type(request, model, findings)
    return Types(dtype, key, value, flash_attention, dtype and f"converted once to GGUF, as {dtype}")


def _converted_type(request: Request, model: Model, findings: Findings) -> str | None:
    wanted = request.wish.dtype
    if model.format == "gguf":
        if wanted:
            findings.doubt("dtype", "`dtype` does nothing here: a GGUF file has its own types.")
        return None
    if model.quantization and not model.quantization.method.startswith(_CONVERTER_READS):
        findings.refuse(
            "quantization",
            f"llama.cpp's converter cannot read {model.quantization.method} weights. Name a GGUF of this model.",
        )
    if wanted not in (None, *WIDTHS, "q8_0"):
        raise BadInput(f"`dtype` cannot be `{wanted}`: the converter writes f16, bf16, f32 or q8_0. Or name a GGUF.")
    return wanted or "float16"
