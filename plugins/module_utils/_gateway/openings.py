"""Digests the beginning of a conversation, which stays the same while it grows. It builds only a few values."""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import re
from typing import Iterator

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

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


class _Asked(Struct):
    system: Raw = Raw()
    instructions: Raw = Raw()
    messages: Raw = Raw()
    input: Raw = Raw()
    prompt: Raw = Raw()


_PARTS, _ASKED = Decoder(_FirstParts), Decoder(_Asked)


def opening_of(body: bytes | mmap.mmap) -> str | None:
    """Of the system prompt and the first message of the user."""
    with contextlib.suppress(DecodeError, UnicodeDecodeError):
        if texts := list(_opening(_ASKED.decode(body))):
            return hashlib.blake2b(b"".join(texts), digest_size=16).hexdigest()
    return None


def _opening(asked: _Asked) -> Iterator[bytes]:
    if prompt := asked.prompt:
        if len(prompt) > _OF_A_PROMPT:
            yield bytes(memoryview(prompt)[:_OF_A_PROMPT])
        return
    yield from _texts(asked.system or asked.instructions)
    messages = asked.messages or asked.input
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
