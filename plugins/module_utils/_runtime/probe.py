"""Ready means a sane answer: an engine can report itself healthy and return nothing."""

from __future__ import annotations

import argparse
import http.client
import json
import math
import re
import socket
import ssl
import time
from typing import Any

from .status import StartFailed

_PATHS = {"chat": "chat/completions", "completion": "completions", "embedding": "embeddings", "rerank": "rerank"}
_QUESTION, _OPENING = "What is the capital of France?", "The capital of France is"
_DTYPE_HINT = "That is what an overflow looks like: try `dtype: float32` or bfloat16, and no quantized cache."


class BadAnswer(StartFailed):
    """The engine works, and what it says is wrong."""


class Probe:
    def __init__(self, options: argparse.Namespace, key: str | None) -> None:
        self._options = options
        self.tokens_per_second: float | None = None  # in the first answer, its prompt included
        self._headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}

    def _request(self, path: str, body: dict[str, Any] | None, timeout: float) -> tuple[int, bytes]:
        # Not urllib, which would send this through a proxy from the environment.
        address, port, path = self._options.address, self._options.port, self._options.path_prefix + path
        connection = http.client.HTTPConnection(address, port, timeout=timeout)
        if self._options.tls:  # our own child on our own host, whose certificate is for another name
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection(address, port, timeout=timeout, context=context)
        try:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, self._headers)
            response = connection.getresponse()
            return response.status, response.read(2**24)
        finally:
            connection.close()

    def port_is_open(self) -> bool:
        try:
            socket.create_connection((self._options.address, self._options.port), timeout=1).close()
        except OSError:
            return False
        return True

    def healthy(self) -> bool:
        try:
            return self._request("/health", None, timeout=2)[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def get(self, path: str, timeout: float) -> str | None:
        """None for no reply, and empty for a refusal."""
        try:
            status, reply = self._request(path, None, timeout)
        except (OSError, http.client.HTTPException):
            return None
        return reply.decode(errors="replace") if status == 200 else ""

    def _question(self, prompt: str | None, max_tokens: int) -> tuple[str, dict[str, Any]]:
        options = self._options
        prompt = prompt or (_OPENING if options.probe == "completion" else _QUESTION)
        sampling = {"max_tokens": max_tokens, "temperature": 0}
        bodies: dict[str, dict[str, Any]] = {
            "chat": {"messages": [{"role": "user", "content": prompt}], **sampling},
            "completion": {"prompt": prompt, **sampling},
            "embedding": {"input": prompt},
            "rerank": {"query": prompt, "documents": [f"{_OPENING} Paris."]},
        }
        return f"/v1/{_PATHS[options.probe]}", {"model": options.model, **bodies[options.probe]}

    def answers(self, timeout: float) -> bool:
        """The least work that goes through the model."""
        try:
            return self._request(*self._question(None, 1), timeout)[0] < 500
        except (OSError, http.client.HTTPException):
            return False

    def ask(self, timeout: float) -> None:
        options, began = self._options, time.monotonic()
        path, body = self._question(options.prompt, options.max_tokens)
        try:
            status, reply = self._request(path, body, timeout)
        except (OSError, http.client.HTTPException) as error:
            raise StartFailed(f"The engine reported itself healthy, then did not answer {path}: {error}") from None
        if status != 200:
            raise StartFailed(f"The engine answered {path} with {status}: {reply[:300].decode(errors='replace')}")
        judge(options.probe, reply, options.expect)
        if tokens := re.search(rb'"completion_tokens": ?([1-9]\d*)', reply):
            self.tokens_per_second = round(int(tokens[1]) / (time.monotonic() - began), 1)


def judge(kind: str, reply: bytes, expect: str | None) -> None:
    try:
        answer = json.loads(reply)
        if kind == "embedding":
            return _judge_vector(answer["data"][0]["embedding"])
        if kind == "rerank":
            return _judge_vector([1, answer["results"][0]["relevance_score"]])  # a score may be zero
        choice = answer["choices"][0]
        # A reasoning model may spend all its tokens on thinking.
        message = choice["message"] if kind == "chat" else {"content": choice["text"]}
        text = " ".join(message.get(part) or "" for part in ("reasoning", "reasoning_content", "content")).strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadAnswer(f"The engine's reply is not an OpenAI answer: {reply[:200]!r}") from None
    if expect:
        if expect.casefold() not in text.casefold():
            raise BadAnswer(f"The answer {text[:200]!r} lacks {expect!r}. Check the model, or change `verify`.")
    elif not text:
        raise BadAnswer(f"The answer is empty. {_DTYPE_HINT}")
    elif re.fullmatch(r"(.{1,24}?)\1{7,}", "".join(text.split())[:400]):
        raise BadAnswer(f"The answer repeats one token: {text[:60]!r}. {_DTYPE_HINT}")
    return None


def _judge_vector(vector: list[Any]) -> None:
    if not any(vector) or not all(isinstance(value, (int, float)) and math.isfinite(value) for value in vector):
        raise BadAnswer(f"The embedding is empty, all zeros or not finite. {_DTYPE_HINT}")
