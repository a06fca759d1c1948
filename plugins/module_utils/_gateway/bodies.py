"""Takes a request's body, and keeps it until an engine has it. A large one waits in a file that has no name."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, AsyncIterator, Callable, Iterator, Mapping

import msgspec
from aiohttp import StreamReader, web
from aiohttp.http_exceptions import HttpProcessingError

from .._relay import limits
from .._relay.errors import HttpError
from .._relay.server import ask_for_body
from . import scan
from .openings import opening_of
from .users import too_many

_PIECE, _SCANNED_HERE = 2**16, 2**19
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {scan.__name__} import main; main()"


def is_large(request: web.BaseRequest) -> bool:
    """Raises for one that says it is too large."""
    if (request.content_length or 0) > limits.BODY_BYTES:
        raise _too_large()
    return (request.content_length or 0) >= limits.LARGE_BYTES


def _too_large() -> HttpError:
    return HttpError(413, "request_too_large", f"A request may have at most {limits.BODY_BYTES // 2**20} MiB.")


class Body:
    def __init__(self) -> None:
        self.file: int | None = None
        self.size, self._content, self.found = 0, b"", scan.Scan()

    def move_to(self, file: int) -> None:
        content, self.file, self.size, self._content = self._content, file, 0, b""
        self.append(content)

    def append(self, piece: bytes) -> None:
        if self.file is None:
            self._content += piece
        elif os.pwrite(self.file, piece, self.size) < len(piece):
            raise OSError("The disk is full.")
        self.size += len(piece)

    def read(self, start: int, end: int) -> bytes:
        return self._content[start:end] if self.file is None else os.pread(self.file, end - start, start)

    def opening(self) -> str | None:
        return self.found.opening if self.size > _SCANNED_HERE else opening_of(self.read(0, self.size))

    def with_members(self, members: Mapping[str, Any]) -> tuple[int, bytes | AsyncIterator[bytes]]:
        """Its size and its content. The members go in as text, since writing a body anew would change its numbers."""
        end = self.found.end if members and self.found.end else self.size
        added = b"," + msgspec.json.encode(members)[1:-1] if end < self.size else b""
        if self.file is None:
            return self.size + len(added), self._content[:end] + added + self._content[end:]
        return self.size + len(added), self._pieces(end, added)

    async def _pieces(self, end: int, added: bytes) -> AsyncIterator[bytes]:
        for start, stop, after in ((0, end, added), (end, self.size, b"")):
            for at in range(start, stop, _PIECE):
                yield self.read(at, min(at + _PIECE, stop))
            yield after


class Bodies:
    def __init__(self, folder: Path) -> None:
        self._folder, self._in_ram, self._child = folder, 0, asyncio.Lock()

    @contextlib.asynccontextmanager
    async def take(self, request: web.BaseRequest, count_as_large: Callable[[], None]) -> AsyncIterator[Body]:
        """`count_as_large` is called when one without a length turns out to be large."""
        with contextlib.ExitStack() as files:
            body = Body()
            if is_large(request):
                body.move_to(files.enter_context(self._file(request.content_length)))
            await ask_for_body(request)
            while not request.content.at_eof():
                piece = await _next_piece(request.content)
                if body.size + len(piece) > limits.BODY_BYTES:
                    raise _too_large()
                if body.file is None and body.size + len(piece) >= limits.LARGE_BYTES:
                    count_as_large()
                    body.move_to(files.enter_context(self._file(None)))
                if body.file is None:
                    body.append(piece)
                else:
                    await _in_thread(body, piece)
            if body.file is not None:
                os.ftruncate(body.file, body.size)
            body.found = await self._scan(body, request.headers.get("Content-Type", ""))
            if body.found.fault:
                raise HttpError(400, "invalid_json", body.found.fault)
            yield body

    @contextlib.contextmanager
    def _file(self, size: int | None) -> Iterator[int]:
        """Its room is taken first, so that a full disk is found before any of the body is read."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(tempfile.TemporaryFile(dir=self._folder)).fileno()
                os.posix_fallocate(file, 0, size or limits.BODY_BYTES)
            except OSError:
                stack.close()
                file = stack.enter_context(self._file_in_ram())
            yield file

    @contextlib.contextmanager
    def _file_in_ram(self) -> Iterator[int]:
        if self._in_ram >= limits.LARGE_BODIES_IN_RAM:
            raise too_many("The gateway's disk is full, so it takes only a few large requests at once.")
        self._in_ram += 1
        try:
            with tempfile.TemporaryFile(dir="/dev/shm") as file:  # our Python is built without memfd_create
                yield file.fileno()
        finally:
            self._in_ram -= 1

    async def _scan(self, body: Body, content_type: str) -> scan.Scan:
        if body.size <= _SCANNED_HERE:
            return await scan.scan(body.read(0, body.size), content_type)
        async with self._child:  # one at a time, as it maps the whole body
            argv = [sys.executable, "-I", "-c", _CHILD, content_type, *sys.path]
            child = await asyncio.create_subprocess_exec(*argv, stdin=body.file, stdout=asyncio.subprocess.PIPE)
            try:
                return msgspec.json.decode((await child.communicate())[0], type=scan.Scan)
            finally:
                if child.returncode is None:
                    child.kill()


async def _next_piece(content: StreamReader) -> bytes:
    try:
        return content.read_nowait() or await asyncio.wait_for(content.readany(), limits.BODY_SECONDS)
    except TimeoutError:
        raise HttpError(408, "bad_request", "The body has stopped coming.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise HttpError(400, "bad_request", "The body is malformed.") from None


async def _in_thread(body: Body, piece: bytes) -> None:
    """A slow disk holds up no stream. The file must stay open until the write is over, also for a client that left."""
    writing = asyncio.ensure_future(asyncio.to_thread(body.append, piece))
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        await asyncio.wait([writing])
        raise
