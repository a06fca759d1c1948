"""What a model needs beside vLLM itself, and what it does without where a bundle lacks it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

from ..._install.jobs import Job, with_all_needs
from ..._install.toolchain import Toolchain
from ..._model.model import Model
from ..._types.downloads import Download, locked
from ..._types.variant import AMPERE, HOPPER, Capability, OwnBinary
from .install import AUDIO, HARMONY, vllm_job
from .options import VllmOptions
from .support import traits_of
from .toolkit import run_toolkit
from .variants import VllmVariant

_TOOLKIT = "toolkit"
_FIRST_START = 3600  # FlashInfer's kernels for experts take long to compile


def with_needs(options: VllmOptions, model: Model, task: str, cards: Collection[Capability]) -> VllmOptions:
    variant, env = options.variant, options.env
    if isinstance(variant.source, OwnBinary):
        return options
    hears = "audio_config" in model.config or "transcribes" in traits_of(variant, model)
    harmony = "gpt_oss" in model.shape.families and "TIKTOKEN_ENCODINGS_BASE" not in env
    wanted = [
        *([AUDIO] if hears or task == "transcription" else []),
        *([HARMONY] if harmony and variant.downloads_vocabulary else []),
    ]
    missing = [variant.unbundled[name] for name in wanted if name in variant.unbundled and task != "transcription"]
    asks_for_it = (options.value("--attention-backend") or "").upper() == "FLASHINFER"
    compiles = bool(cards) and (variant.compiles_kernels or asks_for_it or max(cards) >= AMPERE)
    toolkit = compiles and "CUDA_HOME" not in env and (variant.cuda or "").startswith(("12", "13"))
    if toolkit and _TOOLKIT in variant.unbundled:
        toolkit, missing = False, [*missing, variant.unbundled[_TOOLKIT]]
    is_slow = toolkit and max(cards) >= HOPPER and model.has_experts
    variant = replace(
        variant,
        additions=tuple(name for name in wanted if locked(name) not in missing),
        toolkit=toolkit,
        cuda_home=env.get("CUDA_HOME"),
        lacks=(*variant.lacks, *missing),
        start_timeout=_FIRST_START if is_slow and not variant.timeout_is_given else variant.start_timeout,
        downloads_kernels=variant.downloads_kernels and not any(name.startswith("FLASHINFER_CUBIN") for name in env),
    )
    return replace(options, variant=variant)


def from_bundle(variant: VllmVariant, toolchain: Toolchain, is_there: Callable[[Job], bool]) -> VllmVariant:
    """As it is where the bundle lacks vLLM itself, so that the plan names all that is missing."""
    if isinstance(variant.source, OwnBinary):
        return variant
    current = vllm_job(variant, variant.architectures, toolchain)
    if not is_there(current):
        earlier = replace(variant, earlier_bundle=True, pins=None)
        if variant.extra_packages or not is_there(job := vllm_job(earlier, variant.architectures, toolchain)):
            return variant
        held = {download.key for download in _downloads(job)}
        variant = replace(earlier, lacks=tuple(one for one in _downloads(current) if one.key not in held))
    toolkit = run_toolkit(variant, toolchain)
    unbundled = {}
    if not is_there(toolkit) and not variant.compiles_kernels:
        unbundled[_TOOLKIT] = replace(toolkit.downloads[0], title=f"the CUDA {variant.cuda} toolkit")
    for name in (AUDIO, HARMONY):
        if not is_there(vllm_job(replace(variant, additions=(name,)), variant.architectures, toolchain)):
            unbundled[name] = locked(name)
    return replace(variant, unbundled=unbundled)


def _downloads(job: Job) -> list[Download]:
    return [download for one in with_all_needs([job]) for download in one.downloads]
