"""The requests of a trial. Each trial gets the same ones, so their times can be compared."""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterator, NamedTuple, Sequence, TypeVar

from .._contract.tuning import TURNS, Measured, Workload, unmeasured
from .._launcher.probe import Probe
from .._launcher.questions import Question
from .._launcher.status import StartFailed
from . import texts

T = TypeVar("T")
_EXPLAIN = "Explain this passage to a beginner, at length and in your own words.\n\n{}"
_REVIEW = "Say at length what this code does, and what could go wrong.\n\n{}"
_EDIT = (
    "```python\n{}```\n\nRewrite the code above with a comment before each function. Keep all else exactly as it is."
)
_GREEDY_TOKENS, _SHORT_PROMPT = 16, 144  # characters
_MOST_CHARACTERS_OF_A_TOKEN = 3  # as other passages may take more tokens than the sample
_STRESS_TOKENS = 16
_SAMPLE_SECONDS = 120


class _Reply(NamedTuple):
    text: str
    tokens: int
    first_token_seconds: float
    writing_seconds: float


class _Cut(Exception):
    pass


class Load:
    def __init__(self, probe: Probe, model: str, task: str) -> None:
        self._probe, self._model, self._is_chat = probe, model, task == "chat"
        self._deadline = 0.0

    def measure(self, workload: Workload, cut_after: float, worth: float) -> Measured:
        """Without a number of rounds, it goes on for `worth` seconds."""
        size, length, use = self._characters(workload["prompt_tokens"]), workload["answer_tokens"], workload["use"]
        prose, code = texts.prose(size), texts.code(size)
        replies: list[_Reply] = []
        began, rounds = time.monotonic(), 0
        self._deadline = began + cut_after
        try:
            while rounds < workload["rounds"] or (not workload["rounds"] and time.monotonic() - began < worth):
                rounds += 1
                if use == "agents":
                    replies += self._conversation(code, length)
                    continue
                count = workload["clients"] if use == "batch" else 2
                prompts = [_REVIEW.format(next(code)) if n % 2 else _EXPLAIN.format(next(prose)) for n in range(count)]
                replies += _each(lambda text: self._ask([text], length), prompts, at_once=use == "batch")
        except _Cut:
            return {**unmeasured(), "seconds": cut_after, "is_cut": True, "rounds": max(rounds, workload["rounds"])}
        wall, tokens = time.monotonic() - began, sum(one.tokens for one in replies)
        waited = sum(one.first_token_seconds for one in replies)
        if tokens <= len(replies):
            raise StartFailed("It ends its answers at once, so there is nothing to measure.")
        # An answer that is forced past its end repeats itself. So it may end early, and its speed is carried on.
        each = sum(one.writing_seconds for one in replies) / (tokens - len(replies))
        lacking = (len(replies) * length - tokens) * each / (workload["clients"] if use == "batch" else 1)
        return {
            **unmeasured(),
            "seconds": wall + lacking,
            "rounds": rounds,
            "first_token_seconds": waited / len(replies),
            "tokens_per_second": tokens / wall if use == "batch" else 1 / max(each, 1e-6),
        }

    def _characters(self, tokens: int) -> int:
        """By the model's own tokenizer, or a prompt might not fit the context."""
        body = {"model": self._model, "prompt": (sample := next(texts.code(_SHORT_PROMPT))), "max_tokens": 1}
        reply = self._probe.reply_to(Question("/v1/completions", json.dumps(body).encode()), _SAMPLE_SECONDS)
        return int(tokens * min(len(sample) / json.loads(reply)["usage"]["prompt_tokens"], _MOST_CHARACTERS_OF_A_TOKEN))

    def _conversation(self, code: Iterator[str], length: int) -> Iterator[_Reply]:
        turns: list[str] = []
        for _ in range(TURNS):
            reply = self._ask([*turns, prompt := _EDIT.format(next(code))], length)
            turns += [prompt, reply.text]
            yield reply

    def greedy_answers(self, seconds: float) -> list[str]:
        """As many as there is time for."""
        prose, code = texts.prose(_SHORT_PROMPT), texts.code(_SHORT_PROMPT)
        prompts = [
            form.format(next(one))
            for _ in range(2)
            for form, one in ((_EXPLAIN, prose), (_REVIEW, code), (_EDIT, code))
        ]
        answers, self._deadline = [], time.monotonic() + seconds
        with contextlib.suppress(_Cut):
            for prompt in prompts:
                answers.append(self._ask([prompt], _GREEDY_TOKENS).text[:1000])
        return answers

    def fill(self, slots: int, context: int, timeout: float) -> None:
        """With tokens by their numbers, since only so is the length exact. No two prompts begin alike."""

        def ask(slot: int) -> None:
            prompt = random.Random(slot).choices(range(300, 1000), k=context - 2 * _STRESS_TOKENS)
            body = {"model": self._model, "prompt": prompt, "max_tokens": _STRESS_TOKENS, "ignore_eos": True}
            self._probe.reply_to(Question("/v1/completions", json.dumps(body).encode()), timeout)

        _each(ask, range(slots), at_once=True)

    def _ask(self, turns: Sequence[str], length: int) -> _Reply:
        body: dict[str, Any] = {"model": self._model, "max_tokens": length, "temperature": 0}
        body.update(stream=True, stream_options={"include_usage": True})
        if self._is_chat:
            body["messages"] = [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(turns)]
        else:
            body["prompt"] = "\n\n".join([*turns, ""])
        question = Question("/v1/chat/completions" if self._is_chat else "/v1/completions", json.dumps(body).encode())
        began = first = last = time.monotonic()
        pieces: list[str] = []
        count = 0
        try:
            for event in self._events(question):
                count = (event.get("usage") or {}).get("completion_tokens") or count
                if piece := "".join(map(_text_of, event["choices"])):
                    last = time.monotonic()
                    first = first if pieces else last
                    pieces.append(piece)
        except socket.timeout:
            raise _Cut from None
        except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError) as failure:
            raise StartFailed(f"An answer broke off: {failure}") from None
        return _Reply("".join(pieces), max(min(count or len(pieces), length), 1), first - began, last - first)

    def _events(self, question: Question) -> Iterator[dict[str, Any]]:
        with contextlib.closing(self._probe.connection(self._left())) as connection:
            connection.connect()
            channel = connection.sock
            with self._probe.response_on(connection, question.path, question) as response:
                if response.status != 200:
                    said = response.read(300).decode(errors="replace")
                    raise StartFailed(f"The engine answered {question.path} with {response.status}: {said}")
                while (line := response.readline()).strip() != b"data: [DONE]":
                    if not line:
                        raise ConnectionError("the stream has no end")
                    if line.startswith(b"data:"):
                        yield json.loads(line[5:])
                    channel.settimeout(self._left())

    def _left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise _Cut
        return left


def _text_of(choice: dict[str, Any]) -> str:
    delta = choice.get("delta") or {"content": choice.get("text")}
    return str(delta.get("reasoning") or delta.get("reasoning_content") or "") + str(delta.get("content") or "")


def _each(ask: Callable[[Any], T], items: Sequence[Any], *, at_once: bool) -> list[T]:
    if not at_once:
        return list(map(ask, items))
    pool = ThreadPoolExecutor(len(items))
    try:
        return list(pool.map(ask, items))
    finally:
        pool.shutdown(wait=False)  # the end of the engine ends them
