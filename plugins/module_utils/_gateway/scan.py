"""Reads the few members of a body that the gateway needs, as the engines would read them. It builds no other value."""

from __future__ import annotations

import itertools
import mmap
import re
import sys
from functools import lru_cache
from typing import Any, Union

import msgspec

from .._engines import ENGINES_ON_HOST
from .._relay import limits
from .openings import opening_of

Buffer = Union[bytes, mmap.mmap]
_MEMBERS = {"model", "stream", "stream_options", "previous_response_id", "prompt_cache_key"}
_NO_OBJECT = "The body must be a JSON object that names a model."
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONGEST_VALUE, _WINDOW = 8192, 2**18
_NO_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
# A picture or a sound, which takes far fewer tokens than a text of its length
_MEDIA = [re.compile(start + rb"[\w+/=\\]{4096,}") for start in (rb";base64,", rb'"data": ?"')]
_MEDIUM_AS_TEXT = 4096
_STEPS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}


class Scan(msgspec.Struct):
    members: dict[str, Any] = {}
    end: int | None = None  # where a JSON object's last brace is
    fault: str | None = None
    opening: str | None = None  # only from the child. Here it is found when it is needed
    text_bytes: int = 0  # for an estimate of its tokens


def _is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


async def scan(body: Buffer, content_type: str) -> Scan:
    if _is_form(content_type):
        from .forms import model_in_form  # late, as the child for a large body of JSON needs no aiohttp

        try:
            return Scan({"model": await model_in_form(body, content_type)})
        except ValueError as fault:
            return Scan(fault=str(fault))
    return scan_json(body)


@lru_cache(maxsize=None)
def _decoder() -> msgspec.json.Decoder[Any]:
    names = _MEMBERS.union(*(engine.api.read_members for engine in ENGINES_ON_HOST.values()))
    fields = [(name, msgspec.Raw, msgspec.Raw()) for name in sorted(names)]
    return msgspec.json.Decoder(msgspec.defstruct("Members", fields))


def scan_json(body: Buffer) -> Scan:
    """Of two members with one name, the last counts. One that is too long to be right counts as null."""
    if _is_too_deep(body):
        return Scan(fault=f"The body is nested more than {limits.NESTING} levels deep.")
    try:
        found = _decoder().decode(memoryview(body)[3:] if body[:3] == _BYTE_ORDER_MARK else body)
        raw = {name: value for name, value in msgspec.structs.asdict(found).items() if len(value)}
        members = {name: msgspec.json.decode(one) if len(one) <= _LONGEST_VALUE else None for name, one in raw.items()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return Scan(fault=f"{_NO_OBJECT} {error}".rstrip(".") + ".")
    return Scan(members, body.rfind(b"}", 0), text_bytes=_text_bytes(body))


def _text_bytes(body: Buffer) -> int:
    found = (match for pattern in _MEDIA for match in pattern.finditer(body)) if len(body) > _MEDIUM_AS_TEXT else ()
    return len(body) - sum(match.end() - match.start() - _MEDIUM_AS_TEXT for match in found)


def _is_too_deep(body: Buffer) -> bool:
    depth, in_string, backslash = 0, False, b""
    for start in range(0, len(body) if len(body) > limits.NESTING else 0, _WINDOW):
        text = (backslash + body[start : start + _WINDOW]).replace(b"\\\\", b"").replace(b'\\"', b"")
        backslash = b"\\" if text.endswith(b"\\") else b""
        parts = text.translate(None, _NO_STRUCTURE).split(b'"')
        depths = list(itertools.accumulate(map(_STEPS.__getitem__, b"".join(parts[in_string::2])), initial=depth))
        if max(depths) > limits.NESTING:
            return True
        depth, in_string = depths[-1], in_string ^ (len(parts) % 2 == 0)
    return False


def main() -> None:
    """For a body that would hold up the gateway's streams. Its file is the standard input."""
    body = mmap.mmap(0, 0, access=mmap.ACCESS_READ)
    if _is_form(sys.argv[1]):
        import asyncio  # late, as it would be a third of this process

        found = asyncio.run(scan(body, sys.argv[1]))
    else:
        found = scan_json(body)
        found.opening = None if found.fault else opening_of(body)
    sys.stdout.buffer.write(msgspec.json.encode(found))
