"""What a model of each task is asked, and which answers are sane."""

from __future__ import annotations

import io
import json
import math
import re
import wave
from typing import Any, NamedTuple

from .._engines import APIS
from .status import StartFailed

TASKS = ("chat", "completion", "embedding", "rerank", "classify", "transcription")
_QUESTION, _OPENING = "What is the capital of France?", "The capital of France is"
# Each pair shares words, so that a model for another language or for code tells them apart too.
_PAIRS = (
    (_QUESTION, "Paris is the capital of France."),
    ("How long should bread dough rise?", "Let the bread dough rise for two hours."),
    ("Which planet has the largest rings?", "Saturn is the planet with the largest rings."),
)
_LEAST_LEAD = 0.1  # of a related text over an unrelated one, as a share of the spread of all scores
_BOUNDARY = "gpulab-probe"
_DTYPE_HINT = "That is what an overflow looks like: try `dtype: float32` or bfloat16, and no quantized cache."


class BadAnswer(StartFailed):
    """The engine works, and what it says is wrong."""


class Question(NamedTuple):
    path: str
    body: bytes
    content_type: str = "application/json"


def questions(task: str, model: str, prompt: str | None, max_tokens: int) -> list[Question]:
    """With the user's own prompt, embeddings and rankings are not compared."""

    def post(path: str, **body: object) -> Question:
        return Question(path, json.dumps({"model": model, **body}).encode())

    queries = [prompt] if prompt else [query for query, _ in _PAIRS]
    texts = [text for _, text in _PAIRS[: len(queries)]]
    if task == "embedding":
        return [post("/v1/embeddings", input=prompt or [*queries, *texts])]
    if task == "rerank":
        return [post("/v1/rerank", query=query, documents=texts) for query in queries]
    if route := next((api.task_routes[task] for api in APIS if task in api.task_routes), None):
        return [post(route, input=prompt or _QUESTION)]
    if task == "transcription":
        return [_transcription(model)]
    sampling = {"max_tokens": max_tokens, "temperature": 0}
    if task == "completion":
        return [post("/v1/completions", prompt=prompt or _OPENING, **sampling)]
    return [post("/v1/chat/completions", messages=[{"role": "user", "content": prompt or _QUESTION}], **sampling)]


def _transcription(model: str) -> Question:
    """A second of silence goes through the audio decoder and the whole model."""
    sound = io.BytesIO()
    with wave.open(sound, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(2 * 16000))
    fields = {'name="model"': model.encode(), 'name="file"; filename="silence.wav"': sound.getvalue()}
    parts = [
        f"--{_BOUNDARY}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + content + b"\r\n"
        for names, content in fields.items()
    ]
    body = b"".join(parts) + f"--{_BOUNDARY}--\r\n".encode()
    return Question("/v1/audio/transcriptions", body, f"multipart/form-data; boundary={_BOUNDARY}")


def judge(task: str, replies: list[bytes], expect: str | None) -> None:
    try:
        answers = [json.loads(reply) for reply in replies]
        if task == "embedding":
            _judge_embeddings([entry["embedding"] for entry in _in_order(answers[0]["data"])])
        elif task == "rerank":
            _judge_scores([[entry["relevance_score"] for entry in _in_order(one["results"])] for one in answers])
        elif task == "classify":
            _judge_numbers(answers[0]["data"][0]["probs"])
            _judge_expected(answers[0]["data"][0].get("label") or "", expect)
        elif task == "transcription":
            answers[0]["text"].strip()  # silence may have any text, or none
        else:
            _judge_text(task, answers[0]["choices"][0], expect)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadAnswer(f"The engine's reply is not an OpenAI answer: {replies[0][:200]!r}") from None


def _in_order(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not entries:
        raise ValueError
    return sorted(entries, key=lambda entry: entry.get("index", 0))


def _judge_expected(text: str, expect: str | None) -> None:
    if expect and expect.casefold() not in text.casefold():
        raise BadAnswer(f"The answer {text[:200]!r} lacks {expect!r}. Check the model, or change `verify`.")


def _judge_text(task: str, choice: dict[str, Any], expect: str | None) -> None:
    # A reasoning model may spend all its tokens on thinking.
    message = choice["message"] if task == "chat" else {"content": choice["text"]}
    text = " ".join(message.get(part) or "" for part in ("reasoning", "reasoning_content", "content")).strip()
    if expect:
        _judge_expected(text, expect)
    elif not text:
        raise BadAnswer(f"The answer is empty. {_DTYPE_HINT}")
    elif re.fullmatch(r"(.{1,24}?)\1{7,}", "".join(text.split())[:400]):
        raise BadAnswer(f"The answer repeats one token: {text[:60]!r}. {_DTYPE_HINT}")


def _judge_numbers(numbers: list[Any]) -> None:
    if not numbers or not all(isinstance(value, (int, float)) and math.isfinite(value) for value in numbers):
        raise BadAnswer(f"The answer's numbers are missing or not finite. {_DTYPE_HINT}")


def _judge_embeddings(vectors: list[list[float]]) -> None:
    for vector in vectors:
        _judge_numbers(vector)
        if not any(vector):
            raise BadAnswer(f"The embedding is all zeros. {_DTYPE_HINT}")
    queries, texts = vectors[: len(vectors) // 2], vectors[len(vectors) // 2 :]
    _judge_scores([[_cosine(query, text) for text in texts] for query in queries])


def _cosine(one: list[float], other: list[float]) -> float:
    return sum(a * b for a, b in zip(one, other)) / math.hypot(*one) / math.hypot(*other)


def _judge_scores(rows: list[list[float]]) -> None:
    """A row for each query, and a column for each text."""
    every = [score for row in rows for score in row]
    if every:
        _judge_numbers(every)
    for number, row in enumerate(rows if len(rows) > 1 else []):
        rival = max(score for column, score in enumerate(row) if column != number)
        if row[number] - rival <= _LEAST_LEAD * (max(every) - min(every)):
            raise BadAnswer(
                f"It does not tell a related text from an unrelated one: for {_PAIRS[number][0]!r} they score "
                f"{row[number]:.3g} and {rival:.3g}. Check `task`, and whether these weights were converted "
                "faithfully. For a model that scores something else, set `task: classify`. For one that is not meant "
                "for such text, set `prompt` in `verify`."
            )
