"""llama.cpp's command line."""

from __future__ import annotations

from collections.abc import Iterator

from ..._types.flags import Flag, long_flag
from ..._types.problems import MIB
from ..base.launch import Launch
from ..base.layout import Fit
from .companions import is_whole_model
from .layout import LlamaCppLayout
from .options import ALL_LAYERS
from .types import LLAMA_CPP_NAMES


def llama_cpp_flags(layout: LlamaCppLayout, fit: Fit, launch: Launch) -> Iterator[Flag]:
    options, types = layout.options, layout.setup.types
    yield from (long_flag("model", launch.weights), long_flag("alias", ",".join(options.names)))
    yield from (long_flag("host", launch.address), long_flag("port", launch.port))
    yield long_flag("ctx-size", options.total_context or fit.context * layout.concurrency)
    yield long_flag("parallel", layout.concurrency)
    if not layout.on_cpu:
        # Named, so that it fails where CUDA is missing rather than serve from the CPU.
        yield long_flag("device", ",".join(f"CUDA{number}" for number in range(len(layout.totals))))
    if not (layout.on_cpu or options.fits_itself) or options.gpu_layers is not None:
        yield long_flag("n-gpu-layers", 999 if options.gpu_layers in (None, ALL_LAYERS) else options.gpu_layers)
    if len(layout.totals) > 1 and not options.fits_itself:
        yield long_flag("tensor-split", ",".join(f"{part:g}" for part in options.tensor_split or fit.split))
    for name, given, cache in (("k", options.key_type, types.key), ("v", options.value_type, types.value)):
        if given:
            yield long_flag(f"cache-type-{name}", LLAMA_CPP_NAMES.get(cache, cache))
    if types.flash_attention:
        yield long_flag("flash-attn", types.flash_attention)
    if launch.projector and not options.has("--no-mmproj"):
        yield long_flag("mmproj", launch.projector)
    if options.draft_model and len(layout.totals) > 1:
        yield long_flag("spec-draft-device", "CUDA0")
    if is_whole_model(layout.setup.companions.draft):  # without a type, llama.cpp loads the draft and leaves it idle
        yield long_flag("spec-type", "draft-simple")
    if layout.pools:  # an input has to fit one batch
        yield long_flag("reranking" if layout.setup.task == "rerank" else "embeddings")
        yield long_flag("batch-size", layout.micro_batch(fit.context))
    if layout.pools or options.micro_batch:
        yield long_flag("ubatch-size", layout.micro_batch(fit.context))
    if options.variant.limits_prompt_cache:
        yield long_flag("cache-ram", layout.spare_ram(fit.context) // MIB)
    yield from (long_flag("offline"), long_flag("metrics"))
