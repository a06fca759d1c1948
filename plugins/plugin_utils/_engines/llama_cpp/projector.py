"""The second file with which llama.cpp reads images and sounds. Its converter writes that in a run of its own."""

from __future__ import annotations

from ..._core.model import Model
from ..._core.problems import Findings
from .options import LlamaCppOptions
from .support import architecture_of, converts_projector


def _lacks_one(options: LlamaCppOptions, model: Model) -> bool:
    is_settled = options.has("--mmproj", "--mmproj-url", "--no-mmproj")
    return model.format != "gguf" and bool(model.part("vision").size) and not is_settled


def is_to_convert(options: LlamaCppOptions, model: Model) -> bool:
    return _lacks_one(options, model) and converts_projector(model)


def has_projector(options: LlamaCppOptions, model: Model) -> bool:
    found = bool(model.projector) or options.has("--mmproj") or is_to_convert(options, model)
    return found and not options.has("--no-mmproj")


def check_projector(options: LlamaCppOptions, model: Model, findings: Findings) -> None:
    if architecture_of(model) and _lacks_one(options, model) and not converts_projector(model):
        findings.refuse(
            "engine",
            f"The model is {next(iter(model.architectures), 'one')}, whose images and sounds llama.cpp's converter "
            "would drop. Serve it in vLLM, or name a GGUF of it that has a projector. "
            "For text alone, put `no-mmproj: true` in `args`.",
        )
