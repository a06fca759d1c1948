"""vLLM's HTTP API, for the gateway."""

from __future__ import annotations

import hashlib
import re
from typing import Any, Mapping

from ..api import Api

_WITHOUT_CACHE = re.compile(r"/((de)?tokenize|count_tokens|derender)$")
_TASK_ROUTES = {"classify": "/classify"}


class VllmApi(Api):
    routes = (
        "/v2/(rerank|embed)", "/rerank", "/score", "/generative_scoring", "/classify", "/pooling", "/(de)?tokenize",
        "/inference/v1/generate",
    )  # fmt: skip
    shut_routes = ("/v1/(un)?load_lora_adapter", "/v1/fault_tolerance")
    free_routes = (*Api.free_routes, "/tokenize", "/detokenize")
    health_routes, task_routes = ("/ping",), _TASK_ROUTES
    dropped_headers = ("x-vllm-priority",)
    read_members = ("cache_salt", "priority", "background")

    def members_to_add(self, path: str, given: Mapping[str, Any], salt: str, response_id: str) -> dict[str, Any]:
        members: dict[str, Any] = {}
        if not _WITHOUT_CACHE.search(path):  # a client's own salt divides its cache further
            own = str(given.get("cache_salt") or "").encode(errors="replace")
            members["cache_salt"] = hashlib.sha256(salt.encode() + own).hexdigest()
        if "priority" in given and not (isinstance(given["priority"], int) and given["priority"] >= 0):
            members["priority"] = 0  # a lower number goes first
        if path == "/v1/responses":
            members["request_id"] = response_id
            if "background" in given:  # it would work past the queue, and give no count
                members["background"] = False
        return members
