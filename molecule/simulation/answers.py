"""The stand-in engine's answers for tests of the gateway: what it was sent, and streams shaped like vLLM's."""

import hashlib
import json
import time

from . import tool_calls

WORDS = ["Paris", " is", " the", " capital", " of", " Fran\u00e7e", ' "usage":{"prompt_tokens":1}', " <img src=x>"]
USAGE = {"prompt_tokens": 11, "completion_tokens": len(WORDS), "prompt_tokens_details": {"cached_tokens": 0}}


def echo(request, body: bytes, name: str) -> dict:
    time.sleep(float(request.headers["X-Echo"]))
    seen = {"path": request.path, "sha256": hashlib.sha256(body).hexdigest(), "headers": dict(request.headers)}
    return {**seen, "served_by": name, "usage": USAGE}


def events_of(asked: dict) -> list:
    events = [{"choices": [{"delta": {"content": word}}]} for word in WORDS]
    events += [{"choices": [{"delta": {}, "finish_reason": "stop"}], "seed": asked.get("seed")}]
    if (asked.get("stream_options") or {}).get("include_usage"):
        events += [{"choices": [], "usage": USAGE}]
    lines = [json.dumps(event, separators=(",", ":"), ensure_ascii=False) for event in events]
    return [f"data: {line}\n\n".encode() for line in [*lines, "[DONE]"]]


def stream(request, asked: dict, pause: float = 0.1) -> None:
    """The header X-Piece cuts it into pieces of so many bytes, and X-Pause gives the seconds between the events."""
    size = int(request.headers["X-Piece"] or 4096)
    request.send_response(200)
    request.send_header("Content-Type", "text/event-stream; charset=utf-8")
    request.end_headers()
    for data in tool_calls.events_of(request.path, asked) if tool_calls.TASK in str(asked) else events_of(asked):
        for start in range(0, len(data), size):
            request.wfile.write(data[start : start + size])
            time.sleep(0.002)
        time.sleep(float(request.headers["X-Pause"] or pause))
