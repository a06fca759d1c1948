"""What a model answers without its engine, so that neither a look nor a stranger wakes it or keeps it loaded."""

from __future__ import annotations

import argparse
import hmac
import json
from email.message import Message
from typing import NamedTuple

from .._engines import APIS

_HEALTH = ("/health", *(route for api in APIS for route in api.health_routes))
_LISTINGS = ("/v1/models", *(route for api in APIS for route in api.listing_routes))


class Reply(NamedTuple):
    status: int
    body: str  # one line of ASCII
    content_type: str = "application/json"
    retry_after: int = 0


def error_reply(status: int, code: str, message: str, retry_after: int = 0) -> Reply:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return Reply(
        status, json.dumps({"error": {"message": message, "type": kind, "code": code}}), retry_after=retry_after
    )


class OwnReplies:
    def __init__(self, options: argparse.Namespace, key: str | None) -> None:
        self._prefix, self._key = options.path_prefix, key
        names = [options.model, *options.aliases]
        listed = [{"id": name, "object": "model", "created": 0, "owned_by": "gpulab"} for name in names]
        self._listing = json.dumps({"object": "list", "data": listed})

    def to(self, asked: Message) -> Reply | None:
        """None for a request that needs the model."""
        method, path = asked.get("X-Method"), asked.get("X-Path", "").partition("?")[0].rstrip("/")
        path = path[len(self._prefix) :] if path.startswith(self._prefix) else path
        looks = method in ("GET", "HEAD")
        if method == "OPTIONS" or (looks and path in _HEALTH):
            return Reply(200, '{"status": "ok"}')
        if not self.has_key(asked):
            return error_reply(401, "invalid_api_key", "The API key is missing or wrong.")
        if path in _HEALTH:  # by any method, it is no work for the model
            return Reply(200, '{"status": "ok"}')
        if looks and path in _LISTINGS:
            return Reply(200, self._listing)
        return Reply(200, "", "text/plain") if looks and path == "/metrics" else None

    def has_key(self, asked: Message) -> bool:
        """In each form that some engine takes. The engine may still refuse a form that it does not know."""
        given = [asked.get(name, "").rpartition(" ")[2] for name in ("Authorization", "X-Api-Key")]
        key = self._key
        return not key or any(hmac.compare_digest(one.encode("latin-1"), key.encode()) for one in given)
