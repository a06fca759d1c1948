"""Text as one word of a systemd setting. Whatever it holds, it reaches the program unchanged."""

from __future__ import annotations

import re

_PLAIN = re.compile(r"[A-Za-z0-9_./:=,+@-]+")


def environment_word(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", escaped) + '"'


def command_word(text: str) -> str:
    return environment_word(text).replace("$", "$$")


def bind_word(path: str) -> str:
    """For BindPaths=, which splits at colons and knows no hex escapes. In a unit file, double each `%` too."""
    if _PLAIN.fullmatch(path) and ":" not in path:
        return path
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
