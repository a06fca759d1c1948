"""Requests on a connection of our own, with aiohttp's parser and writer. Its sessions cost as much as all the rest."""

from __future__ import annotations

import asyncio
import ssl
import time
from typing import AsyncIterator, NamedTuple

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict, CIMultiDictProxy


class Answer(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader


class Connection(ResponseHandler):
    """It carries one request at a time: `begin`, perhaps `answer` for a 100, `send` and `answer`."""

    def __init__(self) -> None:
        super().__init__(asyncio.get_running_loop())
        self._writer: StreamWriter
        self._sending: asyncio.Future[None] | None = None
        self._is_sent = self._is_answered = False

    @classmethod
    async def open(cls, host: str, port: int, context: ssl.SSLContext | None) -> Connection:
        return (await asyncio.get_running_loop().create_connection(cls, host, port, ssl=context))[1]

    @property
    def can_be_used_again(self) -> bool:
        return self._is_sent and self._is_answered and self.is_connected() and not self.should_close

    async def begin(self, method: str, target: str, headers: CIMultiDict[str]) -> None:
        self._is_sent = self._is_answered = False
        self.set_response_params(
            skip_payload=method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=2**16,
            max_field_size=2**16,
        )
        self._writer = StreamWriter(self, self._loop)
        await self._writer.write_headers(f"{method} {target} HTTP/1.1", headers)
        if "Expect" in headers:
            self._writer.send_headers()

    async def send(self, content: bytes | AsyncIterator[bytes]) -> None:
        """A large body goes on in the background, since the answer may come before all of it is taken."""
        if isinstance(content, bytes):
            await self._writer.write(content, drain=False)
            self._is_sent = True
        else:
            self._sending = asyncio.ensure_future(self._send_pieces(content))

    async def answer(self) -> Answer:
        try:
            message, content = await self.read()
        except (HttpProcessingError, aiohttp.EofStream):
            raise aiohttp.ClientPayloadError from None
        self._is_answered = message.code >= 200
        return Answer(message.code, message.headers, content)

    def close(self) -> None:
        if self._sending:
            self._sending.cancel()
        if self._is_sent:
            super().close()
        else:  # a close would wait for a peer that takes nothing more
            self.abort()

    async def _send_pieces(self, pieces: AsyncIterator[bytes]) -> None:
        try:
            async for piece in pieces:
                await self._writer.write(piece)
            self._is_sent = True
        except (aiohttp.ClientError, OSError, HttpProcessingError):  # an answer that has come is still read
            self.set_exception(aiohttp.ClientPayloadError())


class Pool:
    def __init__(self, host: str, port: int, context: ssl.SSLContext, idle_seconds: float) -> None:
        self._address, self._context, self._idle_seconds = (host, port), context, idle_seconds
        self._idle: list[tuple[float, Connection]] = []  # the oldest first

    async def take(self) -> Connection:
        self.close_idle()
        while self._idle:
            if (connection := self._idle.pop()[1]).can_be_used_again:
                return connection
            connection.close()
        return await Connection.open(*self._address, self._context)

    def give_back(self, connection: Connection) -> None:
        if connection.can_be_used_again:
            self._idle.append((time.monotonic(), connection))
        else:
            connection.close()

    def close_idle(self, seconds: float | None = None) -> None:
        latest = time.monotonic() - (self._idle_seconds if seconds is None else seconds)
        while self._idle and self._idle[0][0] <= latest:
            self._idle.pop(0)[1].close()
