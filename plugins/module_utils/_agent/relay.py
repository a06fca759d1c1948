"""Relays a gateway's request to a model, with the model's key."""

from __future__ import annotations

import asyncio
import contextlib
import ssl

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from .._contract.paths import with_port
from .._relay import limits
from .._relay.client import Connection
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
from .sockets import NotAccepted, accepting, expected_listener, until_with_unit

_OURS = (MODEL_HEADER.lower(), NAME_HEADER.lower(), "authorization")
# The kernel tells that it is the model's own unit.
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname, _ANY_CERTIFICATE.verify_mode = False, ssl.CERT_NONE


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
    target, headers = model.path_prefix + request.raw_path, passed_on(request.headers, _OURS)
    if model.key:
        headers["Authorization"] = f"Bearer {model.key}"
    if is_websocket(request):
        expected_listener.set(model.listener)
        return await _join(
            request, URL(f"{model.scheme}://{with_port(*model.address)}{target}", encoded=True), headers, session
        )
    await ask_for_body(request)  # which tells the gateway that this host is there
    # A kept connection would hold up a model's drain, and could end just as it is used.
    headers.update({"Host": with_port(*model.address), "Connection": "close"})
    if length := request.content_length or 0:
        headers["Content-Length"] = str(length)
    with contextlib.ExitStack() as stack:
        async with accepting():
            engine = await Connection.open(*model.address, _ANY_CERTIFICATE if model.scheme == "https" else None)
            stack.callback(engine.close)
            await until_with_unit(engine.transport, model.listener)  # while the body is on its way
        body = await request.content.read() if length < limits.LARGE_BYTES else None
        await engine.begin(request.method, target, headers)
        await engine.send(request.content.iter_any() if body is None else body)
        while (answer := await engine.answer()).status < 200:
            pass
        if answer.status == 401:  # as while a run gives the model a new key
            raise not_taken("backend_key_refused")
        return await send_answer(request, answer, passed_on(answer.headers, ()), Filter(), deadline, None)


async def _join(
    request: web.BaseRequest, url: URL, headers: CIMultiDict[str], session: aiohttp.ClientSession
) -> web.StreamResponse:
    try:
        far = await session.ws_connect(url, headers=headers, max_msg_size=limits.MESSAGE_BYTES)
    except aiohttp.WSServerHandshakeError as refusal:
        if refusal.status == 401:
            raise not_taken("backend_key_refused") from None
        return web.Response(status=max(refusal.status, 400))
    async with far:
        return await join_websockets(request, far, lambda _: None)
