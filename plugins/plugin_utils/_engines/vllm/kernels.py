"""Which of vLLM's kernels to ask for, and whether the driver can load them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._model.model import Model
from ..._types.cards import dotted
from ..._types.flags import Flag
from ..._types.problems import Findings, listed
from ..._types.variant import ADA, HOPPER, TURING, Capability, LockFile, OwnBinary
from .options import VllmOptions

_DOWNLOADS_KERNELS = 10  # the major version of the cards for which FlashInfer does
_TRITON = Flag("--attention-backend", ("TRITON_ATTN",))
_EXPERTS = {"fp8": "triton", "modelopt fp8": "triton", "compressed-tensors int8": "triton", "nvfp4": "cutlass"}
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


def with_usable_kernels(
    options: VllmOptions, model: Model, cards: Collection[Capability], findings: Findings
) -> tuple[VllmOptions, list[str]]:
    """Others, wherever vLLM would take kernels of FlashInfer's that cannot work here. And the reasons."""
    variant = options.variant
    if not isinstance(variant.source, LockFile) or not cards:
        return options, []
    wanted = {"they fail on Turing": _for_turing(options, model, cards)}
    if not variant.toolkit and not variant.cuda_home:
        wanted["they need nvcc"] = _without_nvcc(options, model, cards, findings)
    if any(card[0] == _DOWNLOADS_KERNELS for card in cards) and (
        variant.downloads_kernels or "they need nvcc" in wanted
    ):
        wanted["they are downloaded"] = _without_downloads(options, model)
    reasons = []
    for why, flags in wanted.items():
        if fresh := [
            flag for flag in flags if not options.has(flag.name, *_NAME_A_BACKEND * (flag.name in _NAME_A_BACKEND))
        ]:
            options = options.with_flags(*fresh)
            reasons.append(f"{listed(flag.values[0] for flag in fresh)} in place of FlashInfer's kernels, as {why}")
    return options, reasons


def _for_turing(options: VllmOptions, model: Model, cards: Collection[Capability]) -> list[Flag]:
    takes_it = TURING in cards and TURING in options.variant.prefers_flashinfer and not options.variant.cuda_home
    return [_TRITON] if takes_it and any(layer.value_width for layer in model.shape.layers) else []


def _without_nvcc(options: VllmOptions, model: Model, cards: Collection[Capability], findings: Findings) -> list[Flag]:
    need = (
        "FlashInfer, which compiles its kernels with nvcc. Make the bundle anew, name a CUDA "
        f"{options.variant.cuda} toolkit as `CUDA_HOME` in `env`"
    )
    flags = [Flag("--gdn-prefill-backend", ("triton",))] if model.shape.has_state and max(cards) >= HOPPER else []
    if options.has(*_NAME_A_BACKEND):
        if (options.value("--attention-backend") or "").upper() == "FLASHINFER":
            findings.warn("engine", f"`args` asks for {need}, or take `attention-backend` out.")
    elif any(layer.value_width for layer in model.shape.layers):
        if _has_fp8_cache(options) and min(cards) < ADA:
            findings.warn("dtype", f"On Ampere an fp8 cache needs {need}, or take `kv_cache_dtype` out.")
        elif any(_takes_flashinfer(options, model, card) for card in cards):
            flags.insert(0, _TRITON)
    return flags


def _without_downloads(options: VllmOptions, model: Model) -> list[Flag]:
    """vLLM takes these without asking whether they can be had."""
    latent = [layer for layer in model.shape.layers if layer.attends and not layer.value_width]
    attention = "FLASHMLA_SPARSE" if any(layer.index_width for layer in latent) else "TRITON_MLA"
    experts = _EXPERTS.get(model.quantization.method, "marlin") if model.quantization else "triton"
    chooses_experts = options.variant.downloads_kernels and not options.has("--kernel-config")
    return [
        *([Flag("--attention-backend", (attention,))] if latent else []),
        *([Flag("--moe-backend", (experts,))] if model.has_experts and chooses_experts else []),
    ]


def with_checkpoints_cache(
    options: VllmOptions, model: Model, cards: Collection[Capability], dtype: str
) -> VllmOptions:
    """A checkpoint may ask for an fp8 cache. It gets one where that needs no compiler, and a 16-bit one elsewhere."""
    if options.spec.kv_cache_dtype or not (model.quantization and model.quantization.cache):
        return options
    runs = bool(cards) and min(cards) >= ADA
    return replace(options, spec=replace(options.spec, kv_cache_dtype="fp8" if runs else dtype))


def _has_fp8_cache(options: VllmOptions) -> bool:
    return (options.spec.kv_cache_dtype or "").startswith("fp8")


def _takes_flashinfer(options: VllmOptions, model: Model, card: Capability) -> bool:
    if "gpt_oss" in model.shape.families and card[0] > HOPPER[0]:  # FlashAttention has no sinks there
        return True
    flash_attention_has_it = card[0] == HOPPER[0] and options.spec.kv_cache_dtype != "fp8_e5m2"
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
    if not isinstance(variant.source, LockFile) or newest < HOPPER or driver >= variant.driver_for_ptx:
        return
    uses_marlin = model.quantization and model.quantization.method in _RUN_BY_MARLIN
    message = (
        f"At compute capability {dotted(newest)}, variant {variant.name} has some kernels only as PTX, which needs "
        "driver "
        f'{variant.driver_for_ptx}. Upgrade the driver, or the start may fail with "unsupported toolchain".'
    )
    if uses_marlin and model.has_experts:
        findings.refuse("driver", message)
    elif uses_marlin or newest[0] > HOPPER[0]:
        findings.warn("driver", message)
