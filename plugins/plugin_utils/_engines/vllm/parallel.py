"""How vLLM can split a model over a number of cards."""

from __future__ import annotations

from dataclasses import replace

from ..._model.model import Model
from ..._model.shape import Numbers, section
from ..._types.problems import Findings, Refusal, listed
from ..base.layout import ceil_div
from .companion_checks import is_whole_model
from .options import VllmOptions
from .support import traits_of

_KERNEL_TILE = 128  # inputs that a shard of integer weights must be a multiple of
_VOCABULARY_STEP = 64
_ENCODER_KEYS = ("num_attention_heads", "num_heads", "intermediate_size", "output_dim")


def obstacle(options: VllmOptions, model: Model, size: int) -> str | None:
    """Why the model does not split over that many cards by tensor."""
    if size == 1 or not model.files:
        return None
    draft = model.companions.get(options.draft_model or "")
    if isinstance(draft, Model) and is_whole_model(options, draft) and (reason := obstacle(options, draft, size)):
        return f"in the draft, {reason}"
    shape, quantization, traits = model.shape, model.quantization, traits_of(options.variant, model)
    if {"never_splits", "listed"} <= traits:
        return f"variant {options.variant.name} does not split {model.architectures[0]} by tensor"
    splits_encoder = "splits_encoder" in traits and options.value("--mm-encoder-tp-mode") != "data"
    whole_experts = options.has("--enable-expert-parallel")
    counts = {
        "attention heads": [shape.heads],
        "key-value heads": sorted({layer.kv_heads for layer in shape.layers if size % (layer.kv_heads or 1)}),
        "linear-attention heads": list(shape.state.heads),
        "groups of its states": [shape.state.groups] if shape.state.groups > 1 else [],
        "feed-forward units": [shape.intermediate, 0 if whole_experts else shape.expert_intermediate],
        "heads or units of its image or audio encoder": _encoder_sizes(model) * splits_encoder,
        "vocabulary rows": [ceil_div(shape.vocabulary, _VOCABULARY_STEP) * _VOCABULARY_STEP],
    }
    for what, numbers in counts.items():
        if odd := [number for number in numbers if number % size]:
            return f"its {odd[0]} {what} do not divide by {size}"
    if quantization and quantization.group:
        dense = max(quantization.group, 0 if "fp" in quantization.method else _KERNEL_TILE)
        inputs = [(shape.intermediate, dense), (shape.heads * max(layer.value_width for layer in shape.layers), dense)]
        for width, step in [*inputs, (0 if whole_experts else shape.expert_intermediate, quantization.group)]:
            if width % step == 0 and width // size % step:
                return f"a shard of {width // size} inputs is not whole quantization groups of {step}"
    return None


def _encoder_sizes(model: Model) -> list[int]:
    parts = [Numbers(section(model.config, f"{kind}_config")) for kind in ("vision", "audio", "encoder")]
    return [part(key) for part in parts for key in _ENCODER_KEYS]


def card_counts(options: VllmOptions, most: int) -> list[int]:
    """Those that the user's flags leave open."""
    unit = options.data_parallel * (options.tensor_parallel or 1) * (options.pipeline_parallel or 1)
    if options.tensor_parallel or options.pipeline_parallel:
        return [unit]
    return list(range(unit, most + 1, unit)) or [unit]


def tensor_size_of_a_stage(options: VllmOptions, model: Model, count: int, findings: Findings) -> int:
    """For a model that spans hosts: by tensor within each, and a pipeline across them."""
    if len(options.spec.hosts) > len(model.shape.layers):
        raise Refusal("parallelism", f"Its {len(model.shape.layers)} layers do not fill that many `hosts`.")
    _check_pipeline(options, model, findings)
    return parallel_sizes(replace(options, pipeline_parallel=1), model, count, findings)[0]


def _check_pipeline(options: VllmOptions, model: Model, findings: Findings) -> None:
    if (traits := traits_of(options.variant, model)) and "pipeline" not in traits:
        cause = f"vLLM cannot run {model.architectures[0]} as a pipeline."
    elif options.draft_model and not options.variant.drafts_in_pipelines:
        cause = f"Variant {options.variant.name} runs no draft model in a pipeline."
    elif options.uses_draft_head and not options.variant.drafts_in_pipelines:
        cause = f"Variant {options.variant.name} runs no MTP head in a pipeline."
    else:
        return
    legal = listed(_legal_sizes(options, model, 8), "or")
    findings.refuse("parallelism", f"{cause} It can split by tensor over {legal} cards.")


def _legal_sizes(options: VllmOptions, model: Model, most: int) -> list[int]:
    return [size for size in range(1, max(most, 8) + 1) if not obstacle(options, model, size)]


def parallel_sizes(options: VllmOptions, model: Model, count: int, findings: Findings) -> tuple[int, int]:
    """Tensor and pipeline sizes: as much by tensor as is legal."""
    tensor, pipeline = options.tensor_parallel, options.pipeline_parallel
    each, unit = count // options.data_parallel, options.data_parallel * (tensor or 1) * (pipeline or 1)
    if count % unit or (tensor and pipeline and count != unit):
        findings.refuse("parallelism", f"Its parallel sizes make {unit} cards, and it has {count}. Make them agree.")
        return tensor or 1, pipeline or 1
    divisors = (size for size in range(each, 0, -1) if each % size == 0 and not obstacle(options, model, size))
    tensor = tensor or (each // pipeline if pipeline else next(divisors))
    if reason := obstacle(options, model, tensor):
        legal = _legal_sizes(options, model, each)
        findings.refuse(
            "parallelism",
            f"Tensor parallel size {tensor} cannot work: {reason}. The legal sizes are {listed(legal)}. "
            "Use one, or take the flag out to let the plan use a pipeline.",
        )
    if each > tensor:
        _check_pipeline(options, model, findings)
    if each // tensor > len(model.shape.layers):
        findings.refuse("parallelism", f"Its {len(model.shape.layers)} layers do not fill {each // tensor} stages.")
    return tensor, min(each // tensor, len(model.shape.layers))
