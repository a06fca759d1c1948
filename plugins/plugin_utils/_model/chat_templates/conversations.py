"""Short conversations, and what a template makes of them."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from ....module_utils._contract.samples import ANSWER, CALLS, QUESTION, THOUGHT, TOOLS

END_OF_TEXT = "<|end_of_text|>"
# As a client leaves it, and with the two usual switches for thinking on and off.
_SETTINGS: tuple[dict[str, bool], ...] = ({}, *({"enable_thinking": on, "thinking": on} for on in (True, False)))
# Kimi's templates print the id in place of the name, Mistral's want nine letters, and Llama's take only one call.
_CALLING = (("functions.{name}:{number}", 2), ("callnumb{number}", 2), ("callnumb{number}", 1))
_SECONDS = 60  # on the clock. The renderer's limit of CPU time normally comes first


class Turn(NamedTuple):
    """The whole conversation up to the end of the assistant's turn, without a thought and with one."""

    plain: str | None
    thinking: str | None


class Rendered(NamedTuple):
    settings: dict[str, bool]
    prompt: str | None
    answer: Turn
    prompt_with_tools: str | None
    calls: list[tuple[int, Turn]]  # each way to ask for them, after the number of calls


def _calls(pattern: str, count: int) -> list[dict[str, Any]]:
    return [
        {"id": pattern.format(name=call["name"], number=number), "type": "function", "function": call}
        for number, call in enumerate(CALLS[:count])
    ]


def _contexts(settings: dict[str, bool]) -> list[dict[str, Any]]:
    def context(*turns: dict[str, Any], **more: object) -> dict[str, Any]:
        messages = [{"role": "user", "content": QUESTION}, *turns]
        ends = {"bos_token": "", "eos_token": END_OF_TEXT}
        return {"messages": messages, "add_generation_prompt": not turns, **ends, **settings, **more}

    def both(message: dict[str, Any], **more: object) -> list[dict[str, Any]]:
        thoughts = dict.fromkeys(("reasoning", "reasoning_content"), THOUGHT)  # vLLM passes both
        return [context({"role": "assistant", **message, **extra}, **more) for extra in ({}, thoughts)]

    calling = [one for way in _CALLING for one in both({"content": "", "tool_calls": _calls(*way)}, tools=TOOLS)]
    return [context(), *both({"content": ANSWER}), context(tools=TOOLS), *calling]


def render(template: str) -> list[Rendered] | None:
    """For each setting. None if it is no template, or passes a limit."""
    contexts = [context for settings in _SETTINGS for context in _contexts(settings)]
    argv = [sys.executable, "-P", str(Path(__file__).with_name("render.py"))]
    try:
        asked = json.dumps([template, contexts])
        done = subprocess.run(argv, input=asked, capture_output=True, text=True, timeout=_SECONDS, check=True)
    except subprocess.SubprocessError:
        return None
    texts = iter(json.loads(done.stdout))

    def turn() -> Turn:
        return Turn(next(texts), next(texts))

    return [
        Rendered(settings, next(texts), turn(), next(texts), [(count, turn()) for _, count in _CALLING])
        for settings in _SETTINGS
    ]
