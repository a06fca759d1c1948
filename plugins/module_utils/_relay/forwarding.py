"""Passing an answer or a WebSocket on, as both programs do."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Awaitable, Callable, Collection, Mapping

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import StreamWriter
from multidict import CIMultiDict

from . import limits
from .client import Answer
from .server import begin_answer

if TYPE_CHECKING:
    _Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse[bool]

_OF_ONE_HOP = frozenset((
    "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding",
    "upgrade", "host", "expect", "content-length", "date", "server",
    "sec-websocket-key", "sec-websocket-version", "sec-websocket-extensions", "sec-websocket-protocol",
))  # fmt: skip
_LARGEST_AT_ONCE = 2**16


class Deadline:
    """One timeout for a whole exchange. Others can end it early, as when its host has fallen silent."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout, self._loop = timeout, asyncio.get_running_loop()
        self.is_cut = False

    def allow(self, seconds: float | None) -> bool:
        """Whether there was still time."""
        if self.is_cut or self._timeout.expired():
            return False
        self._timeout.reschedule(None if seconds is None else self._loop.time() + seconds)
        return True

    def renew(self, seconds: float) -> None:
        """Only once a hundredth of them has passed, since a timer for each token costs as much as relaying it."""
        if (self._timeout.when() or 0) - self._loop.time() < 0.99 * seconds:
            self.allow(seconds)

    def cut(self) -> None:
        self.allow(0)
        self.is_cut = True


class Filter:
    """It sees an answer's body piece by piece, and gives what is to be sent."""

    keeps_length = True

    def feed(self, piece: bytes) -> bytes:
        return piece

    def finish(self) -> bytes:
        return b""


class _WithFirstPiece(web.StreamResponse):
    """Its headers and its first piece go in one write."""

    _send_headers_immediately = False


class ClientGone(Exception):
    pass


def client_session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    """For WebSockets and reports. It adds nothing to a request, and has no timeouts of its own."""
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        read_bufsize=2**16,
        max_field_size=2**16,
    )


def passed_on(headers: Mapping[str, str], dropped: Collection[str]) -> CIMultiDict[str]:
    """`dropped` are in lower case."""
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if (lower := name.lower()) not in _OF_ONE_HOP and lower not in dropped
    )


async def send_answer(
    request: web.BaseRequest,
    answer: Answer,
    headers: CIMultiDict[str],
    body: Filter,
    deadline: Deadline,
    patience: float | None,
) -> web.StreamResponse:
    """`patience` is for each piece. If this raises once the answer has begun, the caller must `break_off`."""
    headers.setdefault("Content-Type", "text/plain")
    if answer.content.is_eof() and answer.content.total_bytes <= _LARGEST_AT_ONCE:
        whole = body.feed(answer.content.read_nowait()) + body.finish()
        at_once = web.Response(body=whole, status=answer.status, headers=headers)
        try:  # here, so that it does not wait for the caller's books
            await begin_answer(request, at_once)
            await at_once.write_eof()
        except ConnectionError:
            raise ClientGone from None
        return at_once
    kind = _WithFirstPiece if answer.content.total_bytes else web.StreamResponse
    response = kind(status=answer.status, headers=headers)
    if body.keeps_length and "Content-Length" in answer.headers:
        response.content_length = int(answer.headers["Content-Length"])
    await begin_answer(request, response)
    deadline.allow(patience)
    writer = request.writer
    assert isinstance(writer, StreamWriter)
    while True:
        piece = await answer.content.readany()
        if answer.content.at_eof():
            await _at_the_clients_pace(response.write_eof(body.feed(piece) + body.finish()), deadline)
            return response
        try:
            await writer.write(body.feed(piece), drain=False)
        except ConnectionError:
            raise ClientGone from None
        if request.protocol.writing_paused:
            await _at_the_clients_pace(writer.drain(), deadline)
            deadline.allow(patience)
        elif patience:
            deadline.renew(patience)


async def _at_the_clients_pace(writing: Awaitable[None], deadline: Deadline) -> None:
    deadline.allow(None)
    try:
        async with asyncio.timeout(limits.READING_SECONDS):
            await writing
    except (TimeoutError, ConnectionError):
        raise ClientGone from None


def has_begun(request: web.BaseRequest) -> bool:
    return bool(request.writer.output_size)


def break_off(request: web.BaseRequest) -> web.StreamResponse:
    """Without the end of its body, so that no client takes the answer for whole."""
    request.protocol.force_close()
    return web.Response()


def is_websocket(request: web.BaseRequest) -> bool:
    return request.method == "GET" and request.headers.get("Upgrade", "").lower() == "websocket"


async def join_websockets(
    request: web.BaseRequest, far: aiohttp.ClientWebSocketResponse[bool], on_text: Callable[[str], None]
) -> web.WebSocketResponse:
    """Until either side ends. `on_text` sees what comes from the far side."""
    near = web.WebSocketResponse(max_msg_size=limits.MESSAGE_BYTES, compress=False, protocols=("realtime",))
    await begin_answer(request, near)

    async def carry(source: _Socket, target: _Socket) -> None:
        async for message in source:
            if message.type is WSMsgType.TEXT:
                if source is far:
                    on_text(message.data)
                await target.send_str(message.data)
            elif message.type is WSMsgType.BINARY:
                await target.send_bytes(message.data)

    inward, outward = asyncio.ensure_future(carry(near, far)), asyncio.ensure_future(carry(far, near))
    try:
        await asyncio.wait([inward, outward], return_when=asyncio.FIRST_COMPLETED)
        code = (far if outward.done() else near).close_code
        code = WSCloseCode.INTERNAL_ERROR if code in (None, WSCloseCode.ABNORMAL_CLOSURE) else code or WSCloseCode.OK
        await asyncio.gather(near.close(code=code), far.close(code=code))
    finally:
        inward.cancel()
        outward.cancel()
        await asyncio.gather(inward, outward, return_exceptions=True)
    return near
