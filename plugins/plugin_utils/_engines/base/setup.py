"""All about running a model that does not depend on how many cards it gets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from ..._model.model import Model
from ..._types.problems import Problem, Refusal
from ..._types.spec import Task
from .chat import Chat
from .companions import Companions
from .options import EngineOptions

WIDTHS = {"float16": 2, "bfloat16": 2, "float32": 4}

Options = TypeVar("Options", bound=EngineOptions, covariant=True)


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
    companions: Companions = Companions()
    unsure: bool = False  # whether the variant runs it
    judges_relevance: bool = True  # whether it is trained to tell related texts from others, as the probe sends them
    chat: Chat = Chat()
    media: tuple[str, ...] = ()  # that it reads beside text

    @property
    def features(self) -> list[str]:
        offered = {"tools": self.chat.tools, "reasoning": self.chat.reasoning}
        return [*(feature for feature, has_it in offered.items() if has_it), *self.media]

    @property
    def generates(self) -> bool:
        return self.task in ("chat", "completion")


def text_task(options: EngineOptions, *, has_template: bool) -> Task:
    """For a model that writes text."""
    if options.spec.task == "chat" and not has_template:
        raise Refusal(
            "weights",
            "`task` is chat, and the model has no chat template. "
            "Name its instruct version, put its own `chat-template` in `args`, or set `task: completion`.",
        )
    return "chat" if has_template and options.spec.task != "completion" else "completion"
