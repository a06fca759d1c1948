"""What a model offers beyond plain text, the parsers that this takes, and the questions that show it."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .._contract.records import FEATURES, read_parser_flags
from .._contract.samples import TOOLS
from .._engines.protocol import EngineOnHost
from . import record
from .probe import Probe
from .questions import BadAnswer, Question
from .status import StartFailed

_SHORT = "What is the capital of France? Answer in one word."


class AnswerLost(BadAnswer):
    """The reasoning parser took the whole answer for a thought."""


class Features:
    def __init__(self, options: argparse.Namespace, kind: EngineOnHost) -> None:
        self._options, self._kind = options, kind
        self._found = read_parser_flags(Path(options.parsers)) if options.parsers else {}
        self.without_reasoning = bool(options.reasoning_fallback) and record.lost_answers(options.reasoning_fallback)

    @property
    def offered(self) -> list[str]:
        given = {*self._options.features, *self._found} - ({"reasoning"} if self.without_reasoning else set())
        return [feature for feature in FEATURES if feature in given]

    def command(self) -> list[str]:
        argv = [*self._options.engine, *(word for words in self._found.values() for word in words)]
        argv = self._kind.without_unknown(argv, self._options.optional_flags)
        return self._kind.without_reasoning(argv) if self.without_reasoning else argv

    def check(self, probe: Probe, timeout: float) -> None:
        if "reasoning" in self.offered:
            self._check_content(probe, timeout)
        if "tools" in self.offered:
            try:
                probe.reply_to(self._chat(max_tokens=1, tools=TOOLS[1:]), timeout)  # it need not call one
            except StartFailed as failure:
                raise BadAnswer(
                    f"It refuses a request with tools. Name another `tool_parser`, or `none`. {failure}"
                ) from None

    def _check_content(self, probe: Probe, timeout: float) -> None:
        """A thought that is cut short shows nothing, and is no failure."""
        reply = probe.reply_to(self._chat(max_tokens=self._options.thinking_tokens), timeout)
        choice = json.loads(reply)["choices"][0]
        if choice.get("finish_reason") == "stop" and not (choice["message"].get("content") or "").strip():
            raise AnswerLost(
                "Its answer arrives as reasoning alone, with no `content`. Name another `reasoning_parser`, or `none`."
            )

    def _chat(self, **more: object) -> Question:
        body = {"model": self._options.model, "messages": [{"role": "user", "content": _SHORT}], "temperature": 0}
        return Question("/v1/chat/completions", json.dumps({**body, **more}).encode())
