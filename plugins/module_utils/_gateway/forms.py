"""Finds `model` in a form. Parsers of forms differ, so whatever an engine might read in another way is refused."""

from __future__ import annotations

import asyncio
import mmap
import re
import warnings

from aiohttp import BodyPartReader, MultipartReader, StreamReader
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http_exceptions import HttpProcessingError

from .._relay import limits

_NO_FORM = "The body is no well-formed multipart/form-data."
_TYPE = re.compile(
    r'multipart/form-data(?:; *charset=[\w-]+)?; *boundary=(?:"([^"\\]{1,70})"|([^";\s]{1,70}))(?:; *charset=[\w-]+)?',
    re.IGNORECASE,
)
_DISPOSITION = re.compile(
    r'form-data; *name=(?:"([^"\\;%]*)"|([\w.\[\]-]+))((?:; *filename\*?=(?:"(?:[^"\\]|\\.)*"|[^";\\]+))*)',
    re.IGNORECASE,
)
_PIECE = 2**16
# These would put the names of people's files into the journal.
warnings.filterwarnings("ignore", module="aiohttp.multipart")


async def model_in_form(body: bytes | mmap.mmap, content_type: str) -> str | None:
    """Raises ValueError with the fault."""
    if not (match := _TYPE.fullmatch(content_type)):
        raise ValueError(_NO_FORM)
    delimiters = re.finditer(re.escape(f"--{match[1] or match[2]}".encode(errors="replace")), body)
    count = sum(1 for _ in zip(delimiters, range(limits.FORM_FIELDS + 2))) - 1
    if count > limits.FORM_FIELDS:
        raise ValueError(f"The form has more than {limits.FORM_FIELDS} fields.")
    try:
        names = await _model_of_each_part(body, content_type)
    except (ValueError, AssertionError, RuntimeError, LookupError, HttpProcessingError):
        raise ValueError(_NO_FORM) from None
    if len(names) != count:  # another parser might find a part in what this one took for content
        raise ValueError(_NO_FORM)
    if len(models := set(names) - {None}) > 1:
        raise ValueError("The form names two models.")
    return next(iter(models), None)


async def _model_of_each_part(body: bytes | mmap.mmap, content_type: str) -> list[str | None]:
    loop = asyncio.get_running_loop()
    stream = StreamReader(BaseProtocol(loop), limits.BODY_BYTES, loop=loop)
    for start in range(0, len(body), _PIECE):
        stream.feed_data(body[start : start + _PIECE])
    stream.feed_eof()
    reader, names = MultipartReader({"Content-Type": content_type}, stream), []
    while part := await reader.next():
        lines = [value for name, value in part.headers.items() if name.lower() == "content-disposition"]
        if not (isinstance(part, BodyPartReader) and len(lines) == 1 and (match := _DISPOSITION.fullmatch(lines[0]))):
            raise ValueError
        is_model = (match[1] or match[2]) == "model" and not match[3]
        names.append((await part.read())[:8192].decode() if is_model else None)
    return names
