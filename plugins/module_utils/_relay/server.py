"""An HTTP server on systemd's socket. It bounds what a client can hold, and can hand over without cutting an answer."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import ssl
from typing import Any, Awaitable, Callable, Mapping

from aiohttp import HttpVersion11, StreamReader, web
from aiohttp.http_exceptions import LineTooLong

from . import limits
from .errors import HttpError

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_MALFORMED = "The request is malformed, or has headers that are too long."
_BACKLOG = 4096


class Server:
    def __init__(self, listener: socket.socket, handler: Handler, headers: Mapping[str, str]) -> None:
        """`headers` go on every answer."""
        self._listener, self._handler, self.headers = listener, handler, {"Server": "gpulab", **headers}
        self._http = web.Server(self._handle, handler_cancellation=True)
        self._accepting: asyncio.Server | None = None
        self.connections: set[_Connection] = set()
        self.open_requests = 0
        self.is_retired = False

    async def listen(self, context: ssl.SSLContext | None) -> None:
        """It can be called again with another context. Open connections keep theirs."""
        if self.is_retired:
            return
        earlier = self._accepting
        self._accepting = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self, self._http),
            sock=self._listener.dup(),
            backlog=_BACKLOG,
            ssl=context,
            ssl_handshake_timeout=limits.HEADER_SECONDS if context else None,
        )
        if earlier:
            earlier.close()

    def retire(self) -> None:
        """Idle connections are left to time out, since closing one would race with its client's next request."""
        self.is_retired = True
        if self._accepting:
            self._accepting.close()

    async def until_unused(self) -> None:
        while self.open_requests or any(one.is_sending for one in self.connections):
            await asyncio.sleep(0.05)

    async def until_unconnected(self) -> None:
        await asyncio.sleep(limits.HEADER_SECONDS)  # for handshakes under way, which are not yet connections
        while self.connections:
            await asyncio.sleep(0.25)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        _connection_of(request).begin(request.content)
        self.open_requests += 1
        try:
            if sum(len(name) + len(value) for name, value in request.raw_headers) > limits.HEADER_BYTES:
                raise HttpError(400, "bad_request", _MALFORMED)
            response = await self._handler(request)
        except HttpError as error:
            response = error.response()
        finally:
            self.open_requests -= 1
        if response.prepared:
            return response
        if "Expect" in request.headers and not request.content.is_eof():  # its body may never come
            response.force_close()
        return _connection_of(request).finish_headers(response)


class _Connection(web.RequestHandler):
    def __init__(self, server: Server, http: web.Server) -> None:
        super().__init__(
            http,
            loop=asyncio.get_running_loop(),
            keepalive_timeout=limits.IDLE_SECONDS,
            max_line_size=limits.TARGET_BYTES,
            max_field_size=limits.HEADER_LINE_BYTES,
            read_bufsize=2**16,
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
        )
        self.server, self.request_id = server, ""
        self._begun, self._header_bytes = 0, 0
        self._body: StreamReader | None = None
        self._header_timer: asyncio.TimerHandle | None = None

    @property
    def is_sending(self) -> bool:
        return bool(self.transport and self.transport.get_write_buffer_size())

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.server.connections.add(self)
        self._header_timer = self._loop.call_later(limits.HEADER_SECONDS, self.force_close)
        # For a client that stops reading when all of its answer is with the kernel, or in our last write.
        milliseconds = int(limits.READING_SECONDS * 1000)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        if len(self.server.connections) > limits.CONNECTIONS:
            self.force_close()

    def connection_lost(self, exc: BaseException | None) -> None:
        self.server.connections.discard(self)
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        is_body = bool(self._body and not self._body.is_eof())
        super().data_received(data)
        is_blank = not data.strip(b"\r\n")  # some clients end a body with a line break
        if not (is_blank or is_body or self._upgraded) and self._request_count == self._begun:  # unfinished headers
            self._header_bytes += len(data)
            self._header_timer = self._header_timer or self._loop.call_later(limits.HEADER_SECONDS, self.force_close)
            if self._header_bytes > 2 * limits.HEADER_BYTES:
                self.force_close()

    def begin(self, body: StreamReader) -> None:
        self._begun, self._header_bytes, self._body = self._begun + 1, 0, body
        self.request_id = _new_id()
        self._stop_timer()

    def finish_headers(self, response: web.StreamResponse) -> web.StreamResponse:
        response.headers.update(self.server.headers)
        response.headers["X-Request-Id"] = self.request_id
        if self.server.is_retired:
            response.force_close()
        return response

    def _stop_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """aiohttp's own would answer in plain text, and log the bytes of a malformed request, with its key."""
        if status < 500:
            self.request_id = _new_id()  # it never began
            is_target = isinstance(exc, LineTooLong) and exc.args[1] == limits.TARGET_BYTES
            error = HttpError(414 if is_target else 400, "bad_request", _MALFORMED)
        else:
            logging.error("The request %s has failed.", self.request_id, exc_info=exc)
            error = HttpError(500, "gateway_failed", "The gateway has failed. Tell the admin.")
        if request.writer.output_size:
            raise ConnectionError
        response = self.finish_headers(error.response())
        response.force_close()
        return response


def _new_id() -> str:
    return os.urandom(12).hex()


def id_of(request: web.BaseRequest) -> str:
    return _connection_of(request).request_id


def _connection_of(request: web.BaseRequest) -> _Connection:
    assert isinstance(request.protocol, _Connection)
    return request.protocol


async def begin_answer(request: web.BaseRequest, response: web.StreamResponse) -> None:
    await _connection_of(request).finish_headers(response).prepare(request)


async def ask_for_body(request: web.BaseRequest) -> None:
    if request.version == HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
