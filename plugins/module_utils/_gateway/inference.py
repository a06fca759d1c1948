"""The routes that lead to the models."""

from __future__ import annotations

import contextlib
import json
import time

from aiohttp import web

from .._relay.errors import HttpError
from .._relay.forwarding import is_websocket
from .bodies import Bodies, is_large
from .call import Call
from .hosts import Hosts
from .paths import stored_response
from .replicas import Replica, Replicas
from .routing import Router
from .secret import Secret
from .users import Admission, User


def wrong_method(allowed: str) -> HttpError:
    return HttpError(405, "method_not_allowed", "This route does not take that method.", {"Allow": allowed})


def known_model(name: object, user: User, replicas: Replicas) -> str:
    """Someone else's model gets the same answer as one that does not exist."""
    if isinstance(name, str) and user.may_use(name) and name in replicas.by_name:
        return name
    what = f"There is no model {json.dumps(name, ensure_ascii=False)}."
    what = what if isinstance(name, str) else "The request names no model."
    raise HttpError(404, "model_not_found", f"{what} /v1/models lists them.")


class Inference:
    def __init__(self, hosts: Hosts, bodies: Bodies, router: Router) -> None:
        self._hosts, self._bodies, self._router = hosts, bodies, router
        self._admission = Admission(time.monotonic)

    async def answer(self, call: Call, secret: Secret) -> web.StreamResponse:
        request, response_id = call.request, stored_response(call.path)
        if not (request.method == "POST" or is_websocket(request) or response_id):
            raise wrong_method("POST")
        with contextlib.ExitStack() as places:

            def count_as_large() -> None:
                places.enter_context(self._admission.large_body(call.user))

            if is_large(request):
                count_as_large()
            places.enter_context(self._admission.place(call.user))
            if response_id:
                replica = self._keeper_of(response_id, call.user, secret)
                call.name = call.record.model = next(filter(call.user.may_use, replica.report.names))
                return await self._router.route(call, secret, replica)
            if is_websocket(request):
                if not web.WebSocketResponse().can_prepare(request):
                    raise HttpError(400, "bad_request", "That is no handshake of a WebSocket.")
                call.name = call.record.model = known_model(request.query.get("model"), call.user, self._hosts.replicas)
                return await self._router.route(call, secret, None)
            async with self._bodies.take(request, count_as_large) as call.body:
                members = call.body.found.members
                call.name = call.record.model = known_model(members.get("model"), call.user, self._hosts.replicas)
                earlier = members.get("previous_response_id")
                keeper = None if earlier is None else self._keeper_of(earlier, call.user, secret, call.name)
                return await self._router.route(call, secret, keeper)

    def _keeper_of(self, response_id: object, user: User, secret: Secret, name: str | None = None) -> Replica:
        replicas, tag = self._hosts.replicas, secret.replica_tag(user, response_id)
        for replica in (replicas.by_name[name] if name else replicas) if tag else ():
            if replica.tag == tag and any(map(user.may_use, replica.report.names)):
                return replica
        raise HttpError(404, "response_not_found", "No response with that id is stored for your key.")
