"""The second file with which llama.cpp reads images and sounds. Its converter writes that in a run of its own."""

from __future__ import annotations

from ....module_utils._contract.survey import ProjectorFacts
from ..._model.model import Model
from ..._types.problems import Findings
from ..base.chat import media_of
from .options import LlamaCppOptions
from .support import architecture_of, converts_projector


def _lacks_one(options: LlamaCppOptions, model: Model) -> bool:
    is_given = options.has("--mmproj", "--mmproj-url", "--no-mmproj")
    return model.format != "gguf" and bool(model.part("vision").size) and not is_given


def is_to_convert(options: LlamaCppOptions, model: Model) -> bool:
    return _lacks_one(options, model) and converts_projector(model)


def has_projector(options: LlamaCppOptions, model: Model) -> bool:
    found = bool(model.projector) or options.has("--mmproj") or is_to_convert(options, model)
    return found and not options.has("--no-mmproj")


def _facts(options: LlamaCppOptions, model: Model) -> ProjectorFacts | None:
    named = options.value("--mmproj")
    return model.named_projectors.get(named) if named else model.projector_facts


def media_with(options: LlamaCppOptions, model: Model) -> tuple[str, ...]:
    if not has_projector(options, model):
        return ()
    if not (facts := _facts(options, model)):
        return tuple(media_of(model)) or ("images",)
    return tuple(name for name, has_it in (("images", facts["images"]), ("audio", facts["audio"])) if has_it)


def check_projector(options: LlamaCppOptions, model: Model, findings: Findings) -> None:
    facts = _facts(options, model) if has_projector(options, model) and model.files else None
    if facts and facts["width"] not in (None, model.shape.hidden) and not model.shape.unknown:
        findings.refuse(
            "weights",
            f"Its projector is for a model of width {facts['width']}, and this one has {model.shape.hidden}. "
            "Name the model's own as `mmproj` in `args`, or put `no-mmproj: true` there.",
        )
    if architecture_of(model) and _lacks_one(options, model) and not converts_projector(model):
        findings.refuse(
            "engine",
            f"The model is {next(iter(model.architectures), 'one')}, whose images and sounds llama.cpp's converter "
            "would drop. Serve it in vLLM, or name a GGUF of it that has a projector. "
            "For text alone, put `no-mmproj: true` in `args`.",
        )
