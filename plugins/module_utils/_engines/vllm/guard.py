"""ASGI middleware that wants the key on every route. vLLM's own check leaves /invocations and others open."""

from __future__ import annotations

import hmac
import os
from typing import Any


class RequireKey:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._key = os.environ["VLLM_API_KEY"].encode()

    def _admits(self, scope: dict[str, Any]) -> bool:
        # A browser's CORS preflight carries no key and runs no model.
        if scope["type"] == "lifespan" or scope["path"] == "/health" or scope.get("method") == "OPTIONS":
            return True
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return bool(scheme.lower() == b"bearer" and hmac.compare_digest(token, self._key))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if self._admits(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send(
                {"type": "http.response.start", "status": 401, "headers": [(b"content-type", b"application/json")]}
            )
            await send({"type": "http.response.body", "body": b'{"error": "Unauthorized"}'})
