"""Errors, in the shape that OpenAI's clients read."""

from __future__ import annotations

from typing import Mapping

import msgspec
from aiohttp import web

# On an answer that no engine has seen, so that the request may go elsewhere. A model's own proxy sets it too.
NOT_TAKEN = "X-Gpulab-Refusal"
# OpenAI's and Anthropic's clients would otherwise bring the request to each replica.
NO_RETRY = {"X-Should-Retry": "false"}


class HttpError(Exception):
    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.headers = status, code, message, headers or {}

    def response(self) -> web.Response:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        error = {"message": self.message, "type": "rate_limit_error" if self.status == 429 else kind, "code": self.code}
        return json_response({"error": error}, self.status, self.headers)


def json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(content)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def request_failed() -> HttpError:
    return HttpError(502, "request_failed", "The model stopped or failed during this request.", NO_RETRY)


def no_route() -> HttpError:
    return HttpError(404, "route_not_found", "The gateway has no such route.")
