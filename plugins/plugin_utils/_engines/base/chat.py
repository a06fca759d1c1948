"""What a chat model offers beyond plain text, whichever engine runs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..._model.model import Model
from .options import EngineOptions

NO_PARSER = "none"


@dataclass(frozen=True)
class Chat:
    tools: bool = False
    reasoning: bool = False
    reasons: tuple[str, ...] = ()
    question: Mapping[str, Any] | None = None  # for the installed engine, where no recorded answer fits
    may_drop_reasoning: bool = False  # the plan chose that parser, so a start may do without it


def template_of(options: EngineOptions, model: Model, *flags: str) -> str | None:
    """The model's own, or the one that these flags give as text or as a file. None if it cannot be read."""
    if not (given := next(filter(None, map(options.value, flags)), None)):
        return model.template if model.files else None
    return given if "{" in given else model.named_templates.get(given)


def media_of(model: Model) -> Iterator[str]:
    """By the encoders in its safetensors and its config."""
    hears = any("audio" in key and key.endswith("config") and value for key, value in model.config.items())
    sees = any(key in ("vision_config", "vision_encoder", "visual") for key in model.config)
    if model.part("vision").size and (sees or not hears):
        yield "images"
    if model.part("vision").size and hears:
        yield "audio"
