"""Whether JSON from a file has the shape that its readers count on."""

from __future__ import annotations

from typing import Any


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, None, a tuple of choices, `[item]`, `{str: value}`, or the keys that must be there."""
    if isinstance(shape, tuple):
        return any(fits(value, choice) for choice in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(item, shape[0]) for item in value)
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return False
        if str in shape:
            return all(fits(item, shape[str]) for item in value.values())
        return all(key in value and fits(value[key], inner) for key, inner in shape.items()) and bool(
            shape or not value
        )
    return value is None if shape is None else isinstance(value, shape)
