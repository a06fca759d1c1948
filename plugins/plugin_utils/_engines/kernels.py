"""Which of vLLM's kernels to ask for, and whether the driver can load them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from .._hosts.cards import dotted
from .._models.model import Model
from .._problems import Findings
from .._wishes.request import Request
from .spelling import Flag
from .table import Capability, Locked, OwnBinary

_HOPPER = (9, 0)
_TRITON_HAS_FP8 = (8, 9)
_NAME_A_BACKEND = ("--attention-backend", "--attention-config")
_RUN_BY_MARLIN = ("awq", "gptq", "compressed-tensors int4")


def with_own_attention(request: Request, model: Model) -> Request:
    """Named, so that a broken one fails rather than give way to a slow one. For other heads the engine chooses."""
    if not request.row.own_attention or request.has(*_NAME_A_BACKEND):
        return request
    backend, widths = request.row.own_attention
    layers = [layer for layer in model.shape.layers if layer.kind in ("full", "sliding")]
    fits = all(layer.key_width in widths and layer.value_width for layer in layers)
    return replace(request, flags=(*request.flags, Flag("--attention-backend", (backend,)))) if fits else request


def without_nvcc(request: Request, model: Model, cards: Collection[Capability], findings: Findings) -> Request:
    """Triton's kernels, wherever vLLM would take FlashInfer's. `CUDA_HOME` in `env` says that there is an nvcc."""
    row = request.row
    has_toolkit = "CUDA_HOME" in dict((*row.env, *request.wish.env))
    if row.engine != "vllm" or not isinstance(row.source, Locked) or not cards or has_toolkit:
        return request
    layers, flags = model.shape.layers, []
    need = f"FlashInfer, which compiles its kernels with nvcc. Name a CUDA {row.cuda} toolkit as `CUDA_HOME` in `env`"
    if request.has(*_NAME_A_BACKEND):
        if (request.value("--attention-backend") or "").upper() == "FLASHINFER":
            findings.doubt("engine", f"`args` asks for {need}, or take `attention-backend` out.")
    elif any(layer.value_width for layer in layers) and any(_takes_flashinfer(request, card) for card in cards):
        if _has_fp8_cache(request) and min(cards) < _TRITON_HAS_FP8:
            findings.doubt("dtype", f"On Ampere an fp8 cache needs {need}, or take `kv_cache_dtype` out.")
        else:
            flags.append(Flag("--attention-backend", ("TRITON_ATTN",)))
    is_hybrid = any(layer.kind == "linear" for layer in layers)
    if is_hybrid and max(cards) >= _HOPPER and not request.has("--gdn-prefill-backend"):
        flags.append(Flag("--gdn-prefill-backend", ("triton",)))
    return replace(request, flags=(*request.flags, *flags)) if flags else request


def _has_fp8_cache(request: Request) -> bool:
    return (request.wish.kv_cache_dtype or "").startswith("fp8")


def _takes_flashinfer(request: Request, card: Capability) -> bool:
    flash_attention_has_it = card[0] == _HOPPER[0] and request.wish.kv_cache_dtype != "fp8_e5m2"
    return card in request.row.prefers_flashinfer or (_has_fp8_cache(request) and not flash_attention_has_it)


def check_driver(
    request: Request, model: Model, cards: Collection[Capability], driver: int, findings: Findings
) -> None:
    row, newest = request.row, max(cards, default=(0, 0))
    if driver < row.advised_driver and not isinstance(row.source, OwnBinary):
        findings.doubt(
            "driver",
            f"The makers of row {row.name} ask for driver {row.advised_driver}, and under {driver} it may not load. "
            "Upgrade to R580 first, as you would learn that only after its install.",
        )
    # From Hopper on, some kernels are there only as PTX, which a driver older than their compiler cannot read.
    if not isinstance(row.source, Locked) or newest < _HOPPER or driver >= row.driver_for_ptx:
        return
    uses_marlin = model.quantization and model.quantization.method in _RUN_BY_MARLIN
    message = (
        f"At compute capability {dotted(newest)}, row {row.name} has some kernels only as PTX, which needs driver "
        f'{row.driver_for_ptx}. Upgrade the driver, or the start may fail with "unsupported toolchain".'
    )
    if uses_marlin and model.shape.expert_intermediate:
        findings.refuse("driver", message)
    elif uses_marlin or newest[0] > _HOPPER[0]:
        findings.doubt("driver", message)
