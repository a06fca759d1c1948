"""llama-server's HTTP API, for the gateway.

All keys share its cache of prompts, and it has no salt. The exact count of cached tokens would tell a key how much of
its guess at another's prompt is right. So the count is rounded down, which costs no speed.
"""

from __future__ import annotations

import re
from typing import Any, Mapping

from ..api import Api

_STEP = 256
_TOO_LONG = re.compile(rb"input (?:\((\d+) tokens\) )?is too large to process")


class LlamaCppApi(Api):
    routes = (
        "/rerank(ing)?", "/(de)?tokenize", "/apply-template", "/infill", "/completions?", "/embeddings?",
        "/(chat/completions|responses)(/input_tokens)?", "/audio/(transcriptions|speech)", "/tts",
    )  # fmt: skip
    shut_routes = ("/v1/streams?",)
    free_routes = (*Api.free_routes, "/tokenize", "/detokenize", "/apply-template")
    routes_by_choice = ("/completion", "/completions", "/infill")
    health_routes, listing_routes = ("/v1/health",), ("/models",)
    # With it, the engine writes on after its client has left.
    dropped_headers = ("x-conversation-id",)
    read_members = ("return_progress", "response_fields")
    streams_counts = edits_counts = True

    def members_to_add(self, path: str, given: Mapping[str, Any], salt: str, response_id: str) -> dict[str, Any]:
        """Both of these would show the count in a place of their own. And a budget needs the timings."""
        members: dict[str, Any] = {"return_progress": False} if "return_progress" in given else {}
        if "response_fields" in given:
            fields = given["response_fields"] if isinstance(given["response_fields"], list) else []
            members["response_fields"] = (
                [*(one for one in fields if "timings" not in str(one)), "timings"] if fields else []
            )
        return members

    def tokens_in_timings(self, timings: Mapping[str, Any]) -> tuple[int, int] | None:
        return timings["prompt_n"] + max(timings.get("cache_n", 0), 0), timings["predicted_n"]

    def edited(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        found = dict(counts)
        for name in ("prompt_tokens_details", "input_tokens_details"):
            if cached := (found.get(name) or {}).get("cached_tokens"):
                found[name] = {**found[name], "cached_tokens": cached - cached % _STEP}
        for cached, computed in (("cache_read_input_tokens", "input_tokens"), ("cache_n", "prompt_n")):
            if hidden := max(found.get(cached, 0), 0) % _STEP:
                found[cached] -= hidden
                found[computed] += hidden
        if found != counts and found.get("prompt_ms"):  # the rates would give the count away
            found["prompt_per_token_ms"] = found["prompt_ms"] / found["prompt_n"]
            found["prompt_per_second"] = 1000 * found["prompt_n"] / found["prompt_ms"]
        return found

    def clients_fault(self, body: bytes) -> tuple[str, str] | None:
        if not (match := _TOO_LONG.search(body)):
            return None
        size = f" It has {match[1].decode()} tokens." if match[1] else ""
        return "context_length_exceeded", f"The input is longer than this model takes.{size} Shorten it, or split it."
