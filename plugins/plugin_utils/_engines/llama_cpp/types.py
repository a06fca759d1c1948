"""The types of weights and cache that llama.cpp can run. A capability of None is the CPU."""

from __future__ import annotations

from ..._model.model import Model
from ..._types.problems import BadInput, Findings, listed
from ..._types.variant import Capability, OwnBinary
from ..base.setup import WIDTHS, Types
from .options import LlamaCppOptions
from .support import is_fast_cache, lacks_flash_attention
from .variants import PACKAGED

LLAMA_CPP_WIDTHS = {
    **WIDTHS, "q8_0": 34 / 32, "q5_1": 24 / 32, "q5_0": 22 / 32, "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32,
    "f8_e4m3": 1,
}  # fmt: skip
LLAMA_CPP_NAMES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "q8_kv": "q8_KV"}
_CONVERTER_READS = ("fp8", "gptq", "compressed-tensors", "modelopt", "nvfp4", "mxfp4", "bitnet")


def llama_cpp_types(options: LlamaCppOptions, model: Model, capability: Capability | None, findings: Findings) -> Types:
    key, value = options.key_type or "float16", options.value_type or "float16"
    is_latent = any(layer.attends and not layer.value_width for layer in model.shape.layers)
    for cache in (key, value):
        if cache not in LLAMA_CPP_WIDTHS and not options.variant.support_recorded:
            findings.warn("dtype", f"Only a fork has a {cache} cache, so the estimate takes it for f16.")
        elif cache not in LLAMA_CPP_WIDTHS:
            names = [LLAMA_CPP_NAMES.get(name, name) for name in LLAMA_CPP_WIDTHS]
            findings.refuse("dtype", f"llama.cpp has no {cache} cache. Use {listed(names, 'or')}.")
        elif cache == "f8_e4m3" and (is_latent or options.variant.source == PACKAGED.source):
            findings.refuse("dtype", f"llama.cpp {options.variant.version} has no {cache} cache for it. Use q8_0.")
        elif cache not in (*WIDTHS, "f8_e4m3") and any(layer.key_width % 32 for layer in model.shape.layers):
            findings.refuse("dtype", f"A {cache} cache needs heads that are a multiple of 32 wide. Use an f16 cache.")
    flash_attention = options.flash_attention
    if value not in WIDTHS:
        flash_attention = flash_attention if flash_attention == "off" else "on"
        if flash_attention == "off":
            findings.refuse("dtype", f"A {value} V cache needs flash attention. Take `flash-attn` out of `args`.")
        elif capability and options.variant.support_recorded and lacks_flash_attention(model):
            findings.refuse(
                "dtype", f"A {value} V cache needs flash attention, which llama.cpp lacks for this model. Use f16."
            )
    if is_latent and key != value and options.variant.support_recorded:
        findings.refuse("dtype", f"Latent attention needs equal K and V types, not {key} and {value}. Make them agree.")
    elif capability and flash_attention != "off" and not isinstance(options.variant.source, OwnBinary):
        pair = [LLAMA_CPP_NAMES.get(name, name).replace("f32", "f16") for name in (key, value)]
        if not is_fast_cache(*pair):
            what = f"a {key} cache" if key == value else f"K in {key} and V in {value}"
            findings.warn(
                "dtype", f"Flash attention is not built for {what}, so it will be slow. Use q8_0 or q4_0 for both."
            )
    dtype = _converted_type(options, model, findings)
    return Types(dtype, key, value, flash_attention, dtype and f"converted once to GGUF, as {dtype}")


def _converted_type(options: LlamaCppOptions, model: Model, findings: Findings) -> str | None:
    wanted = options.spec.dtype
    if model.format == "gguf":
        if wanted:
            findings.warn("dtype", "`dtype` does nothing here: a GGUF file has its own types.")
        return None
    if model.quantization and not model.quantization.method.startswith(_CONVERTER_READS):
        findings.refuse(
            "quantization",
            f"llama.cpp's converter cannot read {model.quantization.method} weights. Name a GGUF of this model.",
        )
    if wanted not in (None, *WIDTHS, "q8_0"):
        raise BadInput(f"`dtype` cannot be `{wanted}`: the converter writes f16, bf16, f32 or q8_0. Or name a GGUF.")
    return wanted or "float16"
