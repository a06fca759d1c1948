"""All about running a model that does not depend on how many cards it gets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from .model import Model
from .options import EngineOptions
from .problems import Problem

WIDTHS = {"float16": 2, "bfloat16": 2, "float32": 4}

Options = TypeVar("Options", bound=EngineOptions, covariant=True)
Task = Literal["chat", "completion", "embedding", "rerank"]


@dataclass(frozen=True)
class Types:
    dtype: str | None  # None for a GGUF, which has its own
    key: str
    value: str
    flash_attention: str | None = None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Setup(Generic[Options]):
    options: Options
    model: Model
    types: Types
    task: Task  # what the readiness probe asks for
    warnings: tuple[Problem, ...] = ()
    reasons: tuple[str, ...] = ()


def task_of(model: Model, *, ranks: bool = False, embeds: bool | None = None, has_template: bool = False) -> Task:
    """By the model's files, unless its flags say otherwise."""
    if ranks or model.task == "rerank":
        return "rerank"
    if model.task == "embed" if embeds is None else embeds:
        return "embedding"
    return "chat" if model.chat_template or has_template else "completion"
