"""A model's LoRA adapters and its draft model, and whether they suit it."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field

from ..._model.model import Model
from ..._types.problems import BadInput, Findings, Refusal
from ..._types.spec import ModelSpec
from .options import EngineOptions


@dataclass(frozen=True)
class Companions:
    adapters: Mapping[str, Model] = field(default_factory=dict)  # by the text that names each
    draft: Model | None = None
    by_source: Mapping[str, Model] = field(default_factory=dict)  # all of them


def check_named_once(spec: ModelSpec, adapters_in_args: Sized, draft_in_args: str | None) -> None:
    for key, twice in {"adapters": spec.adapters and adapters_in_args, "draft": spec.draft and draft_in_args}.items():
        if twice:
            raise BadInput(f"`args` names what the key `{key}` does. Keep one of them.")


def companions_of(options: EngineOptions, model: Model, findings: Findings) -> Companions:
    adapters = {}
    for source in options.adapters:
        if adapter := _found(f"The adapter {source}", model.companions.get(source), findings):
            adapters[source] = adapter
            if complaint := adapter.files and model.files and _misfit(adapter, model):
                findings.refuse("weights", f"{source} {complaint}. Name a LoRA adapter that was trained on this model.")
    source = options.draft_model or ""
    draft = _found(f"The draft model {source}", model.companions.get(source), findings) if source else None
    if draft and draft.adapter_width is not None:
        findings.refuse("weights", f"The draft model {source} is a LoRA adapter. Put it under `adapters`.")
    return Companions(adapters, draft, {**adapters, **({source: draft} if draft else {})})


def _found(subject: str, found: Model | Refusal | None, findings: Findings) -> Model | None:
    if isinstance(found, Model):
        for message in found.warnings:
            findings.warn("weights", message)
        return found
    why = found.message if found else "Give its whole path on the host, or org/repo."
    findings.refuse("weights", f"{subject} cannot be used. {why}")
    return None


def _misfit(adapter: Model, model: Model) -> str | None:
    if adapter.adapter_width is None:
        return "is a whole model, and no adapter"
    if model.shape.unknown:
        return None
    if adapter.adapter_width not in (0, model.shape.hidden):
        return f"is for a hidden size of {adapter.adapter_width}, and the model has {model.shape.hidden}"
    last = max((int(number) for name in adapter.parts if (number := name.partition(".")[2])), default=0)
    if last >= (count := len(model.shape.layers) + model.shape.draft_layers):
        return f"has {last + 1} layers, and the model has {count}"
    if adapter.format == model.format == "gguf" and adapter.architectures != model.architectures:
        return f"is for {adapter.shape.families[0]}, and the model is {model.shape.families[0]}"
    return None
