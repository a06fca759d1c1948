"""Which paths lead to the models."""

from __future__ import annotations

import posixpath
import re

from .._engines import APIS

# These of OpenAI's API name no model, and no engine keeps their owners apart.
_WITHOUT_MODEL = "/v1/(files|uploads|batches|vector_stores|conversations)"
_OPEN = re.compile("|".join(["/v1/.+", *(route for api in APIS for route in api.routes)]))
_SHUT = re.compile(f"({'|'.join([_WITHOUT_MODEL, *(route for api in APIS for route in api.shut_routes)])})(/.*)?")
_STORED = re.compile(r"/v1/responses/(?!(?:input_tokens|compact|render)$)([^/]+)(?:/.*)?")


def normalized(decoded_path: str) -> str:
    """The engine gets this very path, so no other spelling of a route gets past the checks."""
    return posixpath.normpath("/" + decoded_path.lstrip("/"))


def is_for_a_model(path: str) -> bool:
    return path.isprintable() and bool(_OPEN.fullmatch(path)) and not _SHUT.fullmatch(path)


def stored_response(path: str) -> str | None:
    return match[1] if (match := _STORED.fullmatch(path)) else None
