"""One attempt to have one replica answer a request."""

from __future__ import annotations

import asyncio
import time
from typing import Any, AsyncIterator
from urllib.parse import quote

import aiohttp
import msgspec
from aiohttp import web
from yarl import URL

from .._engines import ENGINES_ON_HOST
from .._engines.api import Api
from .._relay import limits
from .._relay.client import Answer, Connection
from .._relay.errors import NO_RETRY, NOT_TAKEN, HttpError, request_failed
from .._relay.forwarding import (
    ClientGone,
    Deadline,
    Filter,
    break_off,
    has_begun,
    is_websocket,
    join_websockets,
    passed_on,
    send_answer,
)
from .._relay.messages import MODEL_HEADER, NAME_HEADER
from .bodies import Body
from .call import Call
from .hosts import AgentClient
from .meter import BYTES_OF_A_TOKEN, Meter
from .replicas import Replica
from .secret import Secret

_NOT_FOR_ENGINES = frozenset(
    ("authorization", "x-api-key", "accept-encoding", "origin", MODEL_HEADER.lower(), NAME_HEADER.lower())
)
_NOT_FOR_CLIENTS = ("access-control-allow-origin", "access-control-allow-credentials")
_WITH_COUNTS = ("application/json", "text/event-stream", "text/plain")
_LONGEST_ERROR = 2**16


class NotTaken(Exception):
    """No engine has seen the request. `error` is the answer if no other replica takes it either."""

    def __init__(self, error: HttpError | None = None) -> None:
        self.error = error


def _is_true(value: object) -> bool:
    """In every spelling that an engine's pydantic takes."""
    return str(value).lower() in ("true", "1", "1.0", "t", "y", "yes", "on")


class Exchange:
    def __init__(self, call: Call, replica: Replica, link: AgentClient, secret: Secret) -> None:
        self._call, self._replica, self._link, self._secret = call, replica, link, secret
        engine = ENGINES_ON_HOST.get(replica.report.engine)
        self._api = engine.api if engine else Api()
        query = call.request.rel_url.raw_query_string
        self._target = f"{quote(call.path)}?{query}" if query else quote(call.path)
        self._headers = passed_on(call.request.headers, _NOT_FOR_ENGINES.union(self._api.dropped_headers))
        self._headers.update({MODEL_HEADER: quote(replica.report.name), NAME_HEADER: quote(call.name)})
        self._is_sent = self._is_refused = False
        self._meter: Meter | None = None
        self._answered_at: float | None = None

    async def run(self) -> web.StreamResponse:
        request, record = self._call.request, self._call.record
        try:
            async with asyncio.timeout(limits.ACCEPT_SECONDS) as timeout:
                self._link.exchanges.add(deadline := Deadline(timeout))
                try:
                    return await (self._join(deadline) if is_websocket(request) else self._ask(deadline))
                finally:
                    self._link.exchanges.discard(deadline)
                    self._count()
        except ClientGone:
            return break_off(request)
        except (aiohttp.ClientError, OSError) as failure:
            if not self._is_sent:
                raise NotTaken from None
            error = request_failed()
            if isinstance(failure, TimeoutError) and timeout.expired() and not deadline.is_cut:
                message = f"The model has sent nothing for {limits.ENGINE_SECONDS / 60:g} minutes."
                error = HttpError(504, "request_timeout", message, NO_RETRY)
            if not has_begun(request):
                if record.estimated:  # its user has had nothing of it
                    record.prompt_tokens = record.completion_tokens = None
                    record.estimated = False
                raise error from None
            record.status = error.status
            return break_off(request)

    async def _ask(self, deadline: Deadline) -> web.StreamResponse:
        call, usage, connection = self._call, self._asking_for_usage(), await self._link.pool.take()
        try:
            answer = await self._send(connection, usage, deadline)
            if answer.status >= 400:
                self._is_refused = True
                return await self._failure(answer, has_body=bool(call.body))
            self._note_answer(answer.status)
            kind = answer.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            if call.body and kind in _WITH_COUNTS:
                call.is_stream = kind == "text/event-stream"
                self._meter = Meter(self._api, call.path, is_stream=call.is_stream, hides_usage=bool(usage))
            headers = passed_on(answer.headers, _NOT_FOR_CLIENTS)
            body = self._meter or Filter()
            return await send_answer(call.request, answer, headers, body, deadline, limits.ENGINE_SECONDS)
        finally:
            self._link.pool.give_back(connection)

    def _note_answer(self, status: int) -> None:
        self._is_sent, self._call.record.status, self._answered_at = True, status, time.monotonic()
        self._replica.skipped_until = 0

    async def _send(self, connection: Connection, usage: dict[str, Any], deadline: Deadline) -> Answer:
        """A body is sent only when the agent asks for it. Until then, a silent host is sure not to have the request."""
        call = self._call
        content: bytes | AsyncIterator[bytes] = b""
        if call.body:
            size, content = call.body.with_members({**self._members(call.body), **usage})
            self._headers.update({"Content-Length": str(size), "Expect": "100-continue"})
        self._headers["Host"] = self._link.entry.address
        await connection.begin(call.request.method, self._target, self._headers)
        if call.body and (answer := await connection.answer()).status != 100:
            return answer
        if not deadline.allow(limits.ENGINE_SECONDS):
            raise TimeoutError
        self._is_sent = bool(call.body)  # a stored response may be read or deleted twice
        await connection.send(content)
        return await connection.answer()

    def _asking_for_usage(self) -> dict[str, Any]:
        """Without that, some engines' streams have no counts."""
        given = self._call.body.found.members if self._call.body else {}
        options = given.get("stream_options") or {}
        is_stream = _is_true(given.get("stream")) and self._call.path.endswith("/completions")
        if not is_stream or self._api.streams_counts or not isinstance(options, dict):
            return {}
        if _is_true(options.get("include_usage")):
            return {}
        options = {name: value for name, value in options.items() if name != "continuous_usage_stats"}
        return {"stream_options": {**options, "include_usage": True}}

    def _members(self, body: Body) -> dict[str, Any]:
        user, path = self._call.user, self._call.path
        response_id = self._secret.response_id(user, self._replica.tag) if path.endswith("/responses") else ""
        return self._api.members_to_add(path, body.found.members, self._secret.salt(user), response_id)

    async def _failure(self, answer: Answer, *, has_body: bool) -> web.StreamResponse:
        try:
            text = await answer.content.readexactly(_LONGEST_ERROR)
        except asyncio.IncompleteReadError as end:
            text = end.partial
        is_the_agents = has_body and not self._is_sent
        if is_the_agents and answer.status in (400, 414):  # with our additions, it is past the limits
            raise HttpError(answer.status, "bad_request", "The request has a path or headers that are too long.")
        if NOT_TAKEN in answer.headers or is_the_agents:
            raise NotTaken(self._refusal(text, answer.headers.get("Retry-After")))
        if answer.status in (502, 503, 504):
            raise request_failed()
        if answer.status == 403:
            raise HttpError(403, "request_refused", "The model refuses this request.")
        if answer.status == 500 and (fault := self._api.clients_fault(text)):
            raise HttpError(400, *fault)
        if len(text) == _LONGEST_ERROR:  # an engine may quote the whole request
            raise HttpError(answer.status, "request_refused", f"{text[:2000].decode(errors='replace')}...")
        self._call.record.status = answer.status
        return web.Response(body=text, status=answer.status, headers=passed_on(answer.headers, _NOT_FOR_CLIENTS))

    def _refusal(self, text: bytes, retry_after: str | None) -> HttpError | None:
        try:
            error = msgspec.json.decode(text)["error"]
            code, message = error["code"], error["message"]
        except (msgspec.DecodeError, LookupError, TypeError):
            return None
        if code == "backend_key_refused":
            return HttpError(503, code, "Your key is right, and the model refuses that of its host. Tell the admin.")
        if code == "model_lent":
            return HttpError(503, code, message, {"Retry-After": retry_after or "1", **NO_RETRY})
        if code != "model_load_failed":
            return None
        # The cause may name other people's processes.
        message = message if self._call.user.admin else f"{self._call.name} cannot be loaded now. An admin can see why."
        return HttpError(503, code, message, {"Retry-After": retry_after} if retry_after else None)

    async def _join(self, deadline: Deadline) -> web.StreamResponse:
        """A handshake carries no work, so it may be sent again."""
        call = self._call
        deadline.allow(limits.ENGINE_SECONDS)  # the model may have to load
        try:
            far = await self._link.session.ws_connect(
                URL(self._link.url + self._target, encoded=True),
                headers=self._headers,
                max_msg_size=limits.MESSAGE_BYTES,
            )
        except aiohttp.WSServerHandshakeError as refusal:
            if refusal.status >= 500:
                raise NotTaken from None
            raise HttpError(refusal.status, "request_refused", "The model takes no WebSocket there.") from None
        async with far:
            deadline.allow(None)
            self._note_answer(101)
            self._meter = call.meter = Meter(Api(), call.path, is_stream=False, hides_usage=False)
            return await join_websockets(call.request, far, self._meter.read_message)

    def _count(self) -> None:
        call, record, meter = self._call, self._call.record, self._meter
        if meter:
            record.prompt_tokens, record.completion_tokens = meter.tokens
            record.status = 502 if meter.has_failed else record.status
        if first := meter.first_text_at if meter and call.is_stream else self._answered_at:
            record.first_token_seconds = first - call.began
        if call.path.endswith(self._api.free_routes) or not (call.body or meter):
            record.prompt_tokens = record.completion_tokens = 0
        elif self._has_worked() and None in (record.prompt_tokens, record.completion_tokens):
            self._estimate()

    def _has_worked(self) -> bool:
        is_loaded = bool(self._answered_at) or self._replica.state == "ready"
        return self._is_sent and is_loaded and not self._is_refused

    def _estimate(self) -> None:
        """The engine has worked and has given no count, as when its client hangs up."""
        record, body = self._call.record, self._call.body
        if record.prompt_tokens is None:
            record.prompt_tokens = body.found.text_bytes // BYTES_OF_A_TOKEN if body else 0
        if record.completion_tokens is None:
            record.completion_tokens = self._meter.relayed_tokens if self._meter else 0
        record.estimated = True
