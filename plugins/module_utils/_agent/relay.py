"""Relays a gateway's request to a model, with the model's key."""

from __future__ import annotations

import asyncio

import aiohttp
from aiohttp import web
from yarl import URL

from .._contract.paths import with_port
from .._relay import limits
from .._relay.errors import NOT_TAKEN, HttpError, request_failed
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
from .._relay.server import ask_for_body
from .models import ServedModel
from .sockets import NotAccepted, expected_listener

_OURS = (MODEL_HEADER.lower(), NAME_HEADER.lower(), "authorization")


def not_taken(code: str = "model_unavailable") -> HttpError:
    return HttpError(503, code, "The model does not take the request.", {NOT_TAKEN: "1"})


async def relay(
    request: web.BaseRequest, model: ServedModel, session: aiohttp.ClientSession, exchanges: set[Deadline]
) -> web.StreamResponse:
    try:
        async with asyncio.timeout(None) as timeout:
            exchanges.add(deadline := Deadline(timeout))
            try:
                return await _exchange(request, model, session, deadline)
            finally:
                exchanges.discard(deadline)
    except NotAccepted:
        raise not_taken() from None
    except (aiohttp.ClientError, OSError, ClientGone):
        if has_begun(request):
            return break_off(request)
        raise request_failed() from None


async def _exchange(
    request: web.BaseRequest, model: ServedModel, session: aiohttp.ClientSession, deadline: Deadline
) -> web.StreamResponse:
    assert model.listener
    expected_listener.set(model.listener)
    url = URL(f"{model.scheme}://{with_port(*model.address)}{model.path_prefix}{request.raw_path}", encoded=True)
    headers = passed_on(request.headers, _OURS)
    if model.key:
        headers["Authorization"] = f"Bearer {model.key}"
    if is_websocket(request):
        try:
            far = await session.ws_connect(url, headers=headers, max_msg_size=limits.MESSAGE_BYTES)
        except aiohttp.WSServerHandshakeError as refusal:
            if refusal.status == 401:
                raise not_taken("backend_key_refused") from None
            return web.Response(status=max(refusal.status, 400))
        async with far:
            return await join_websockets(request, far, lambda _: None)
    await ask_for_body(request)  # which tells the gateway that this host is there
    body: bytes | aiohttp.StreamReader | None = None
    if length := request.content_length:
        headers["Content-Length"] = str(length)
        body = await request.content.readexactly(length) if length < limits.LARGE_BYTES else request.content
    async with session.request(request.method, url, headers=headers, data=body, allow_redirects=False) as answer:
        if answer.status == 401:  # as while a run gives the model a new key
            raise not_taken("backend_key_refused")
        return await send_answer(request, answer, passed_on(answer.headers, ()), Filter(), deadline, None)
