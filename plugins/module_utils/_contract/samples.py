"""The turns that an engine's parsers have to read back: the controller renders them, and the engine judges."""

from __future__ import annotations

from typing import Any, TypedDict

QUESTION, THOUGHT, ANSWER = "Plan a trip for me.", "They want a journey.", "Go north in June."
CALLS: list[dict[str, Any]] = [
    {
        "name": "book_room",
        "arguments": {"city": "Oslo", "zip": "123", "nights": 2, "quiet": True, "guests": [{"name": "Ann", "age": 30}]},
    },
    {"name": "write_note", "arguments": {"text": 'Say "hello".\nThen leave.'}},
]
_GUEST = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer"}}}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "book_room": {
        "city": {"type": "string"},
        "zip": {"type": "string"},
        "nights": {"type": "integer"},
        "quiet": {"type": "boolean"},
        "guests": {"type": "array", "items": _GUEST},
    },
    "write_note": {"text": {"type": "string"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Part of a trip.",
            "parameters": {
                "type": "object",
                "properties": {key: {**schema, "description": key} for key, schema in properties.items()},
                "required": list(properties),
            },
        },
    }
    for name, properties in _PARAMETERS.items()
]


class Sample(TypedDict):
    settings: dict[str, bool]  # for the template
    prompt: str
    text: str  # what the model writes: perhaps the thought, and then the answer or the calls
    calls: int  # how many of CALLS
