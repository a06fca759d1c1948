"""Digests the beginning of a conversation, which stays the same while it grows. It builds only a few values."""

from __future__ import annotations

import contextlib
import hashlib
import re
from typing import Iterator, Mapping

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

MEMBERS = ("system", "instructions", "messages", "input", "prompt")
_OF_A_TEXT, _OF_A_PROMPT = 2**16, 256  # bytes. A bare prompt has no first message, and grows at its end
# Claude Code begins its system prompt with this line, which in some versions changes with each request.
_BILLING = re.compile(rb"x-anthropic-billing-header:[^\\]*(?:\\n)*")


class _Part(Struct):
    """A message, or a block of one. Clients move marks such as `cache_control` from turn to turn."""

    role: str | None = None
    content: Raw = Raw()
    text: Raw = Raw()


class _FirstParts(Struct, array_like=True):
    a: _Part | None = None
    b: _Part | None = None
    c: _Part | None = None
    d: _Part | None = None
    e: _Part | None = None
    f: _Part | None = None


_PARTS = Decoder(_FirstParts)


def opening_of(members: Mapping[str, Raw]) -> str | None:
    """Of the system prompt and the first message of the user."""
    with contextlib.suppress(DecodeError, UnicodeDecodeError):
        if texts := list(_opening(members)):
            return hashlib.blake2b(b"".join(texts), digest_size=16).hexdigest()
    return None


def _opening(members: Mapping[str, Raw]) -> Iterator[bytes]:
    if prompt := members.get("prompt"):
        if len(prompt) > _OF_A_PROMPT:
            yield bytes(memoryview(prompt)[:_OF_A_PROMPT])
        return
    yield from _texts(members.get("system") or members.get("instructions") or Raw())
    messages = members.get("messages") or members.get("input") or Raw()
    if _is_text(messages):
        yield from _texts(messages)
    for message in _parts(messages):
        yield from _texts(message.content)
        if message.role == "user":
            return


def _texts(content: Raw) -> Iterator[bytes]:
    for text in filter(_is_text, [content, *(block.text for block in _parts(content))]):
        inner = bytes(memoryview(text)[1:-1][:_OF_A_TEXT])
        yield inner[match.end() :] if (match := _BILLING.match(inner)) else inner


def _is_text(value: Raw) -> bool:
    return bytes(memoryview(value)[:1]) == b'"'


def _parts(value: Raw) -> list[_Part]:
    if bytes(memoryview(value)[:1]) != b"[":
        return []
    found = _PARTS.decode(value)
    return list(filter(None, (found.a, found.b, found.c, found.d, found.e, found.f)))
