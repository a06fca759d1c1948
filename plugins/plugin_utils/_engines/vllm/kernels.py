"""Which of vLLM's kernels to ask for, and whether the driver can load them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._core.cards import dotted
from ..._core.flags import Flag
from ..._core.model import Model
from ..._core.problems import Findings
from ..._core.variant import Capability, Locked, OwnBinary
from .options import VllmOptions

_HOPPER = (9, 0)
_TRITON_HAS_FP8 = (8, 9)
_NAME_A_BACKEND = ("--attention-backend", "--attention-config")
_RUN_BY_MARLIN = ("awq", "gptq", "compressed-tensors int4")


def with_own_attention(options: VllmOptions, model: Model) -> VllmOptions:
    """Named, so that a broken one fails rather than give way to a slow one. For other heads the engine chooses."""
    if not options.variant.own_attention or options.has(*_NAME_A_BACKEND):
        return options
    backend, widths = options.variant.own_attention
    layers = [layer for layer in model.shape.layers if layer.attends]
    fits = all(layer.key_width in widths and layer.value_width for layer in layers)
    return replace(options, flags=(*options.flags, Flag("--attention-backend", (backend,)))) if fits else options


def without_nvcc(options: VllmOptions, model: Model, cards: Collection[Capability], findings: Findings) -> VllmOptions:
    """Triton's kernels, wherever vLLM would take FlashInfer's. `CUDA_HOME` in `env` says that there is an nvcc."""
    variant = options.variant
    has_toolkit = "CUDA_HOME" in dict((*variant.env, *options.spec.env))
    if not isinstance(variant.source, Locked) or not cards or has_toolkit:
        return options
    layers, flags = model.shape.layers, []
    need = (
        f"FlashInfer, which compiles its kernels with nvcc. Name a CUDA {variant.cuda} toolkit as `CUDA_HOME` in `env`"
    )
    if options.has(*_NAME_A_BACKEND):
        if (options.value("--attention-backend") or "").upper() == "FLASHINFER":
            findings.warn("engine", f"`args` asks for {need}, or take `attention-backend` out.")
    elif any(layer.value_width for layer in layers) and any(_takes_flashinfer(options, card) for card in cards):
        if _has_fp8_cache(options) and min(cards) < _TRITON_HAS_FP8:
            findings.warn("dtype", f"On Ampere an fp8 cache needs {need}, or take `kv_cache_dtype` out.")
        else:
            flags.append(Flag("--attention-backend", ("TRITON_ATTN",)))
    is_hybrid = model.shape.has_state
    if is_hybrid and max(cards) >= _HOPPER and not options.has("--gdn-prefill-backend"):
        flags.append(Flag("--gdn-prefill-backend", ("triton",)))
    return replace(options, flags=(*options.flags, *flags)) if flags else options


def with_checkpoints_cache(
    options: VllmOptions, model: Model, cards: Collection[Capability], dtype: str
) -> VllmOptions:
    """A checkpoint may ask for an fp8 cache. It gets one where that needs no compiler, and a 16-bit one elsewhere."""
    if options.spec.kv_cache_dtype or not (model.quantization and model.quantization.cache):
        return options
    runs = bool(cards) and min(cards) >= _TRITON_HAS_FP8
    return replace(options, spec=replace(options.spec, kv_cache_dtype="fp8" if runs else dtype))


def _has_fp8_cache(options: VllmOptions) -> bool:
    return (options.spec.kv_cache_dtype or "").startswith("fp8")


def _takes_flashinfer(options: VllmOptions, card: Capability) -> bool:
    flash_attention_has_it = card[0] == _HOPPER[0] and options.spec.kv_cache_dtype != "fp8_e5m2"
    return card in options.variant.prefers_flashinfer or (_has_fp8_cache(options) and not flash_attention_has_it)


def check_driver(
    options: VllmOptions, model: Model, cards: Collection[Capability], driver: int, findings: Findings
) -> None:
    variant, newest = options.variant, max(cards, default=(0, 0))
    if driver < variant.advised_driver and not isinstance(variant.source, OwnBinary):
        findings.warn(
            "driver",
            f"The makers of variant {variant.name} ask for driver {variant.advised_driver}, and under {driver} it "
            "may not load. "
            "Upgrade to R580 first, as you would learn that only after its install.",
        )
    # From Hopper on, some kernels are there only as PTX, which a driver older than their compiler cannot read.
    if not isinstance(variant.source, Locked) or newest < _HOPPER or driver >= variant.driver_for_ptx:
        return
    uses_marlin = model.quantization and model.quantization.method in _RUN_BY_MARLIN
    message = (
        f"At compute capability {dotted(newest)}, variant {variant.name} has some kernels only as PTX, which needs "
        "driver "
        f'{variant.driver_for_ptx}. Upgrade the driver, or the start may fail with "unsupported toolchain".'
    )
    if uses_marlin and model.shape.expert_intermediate:
        findings.refuse("driver", message)
    elif uses_marlin or newest[0] > _HOPPER[0]:
        findings.warn("driver", message)
