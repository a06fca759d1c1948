"""A shell's patterns, in `case`, `[[ ]]` and `${NAME%pattern}`. None stands for one that is not understood."""

from __future__ import annotations

import fnmatch
import re
import warnings

_LONGEST = 512


def matches(text: str, pattern: str) -> bool | None:
    if re.search(r"[@+!?*]\(|\[:", pattern) or len(pattern) > _LONGEST:
        return None
    return fnmatch.fnmatchcase(text, pattern.replace("[^", "[!"))


def matches_expression(text: str, expression: str) -> bool | None:
    """Only short and flat ones, as Python's matching can take for ever on the others."""
    if len(text) > 64 or re.search(r"\)[*+{]|\[:", expression) or len(re.findall(r"[*+?{(]", expression)) > 4:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(re.search(expression, text))
    except (re.error, OverflowError):
        return None


def edited(text: str, sign: str, pattern: str, replacement: str) -> str | None:
    if sign[0] in "^,":
        end = len(text) if len(sign) == 2 else 1
        return None if pattern else (str.upper if sign[0] == "^" else str.lower)(text[:end]) + text[end:]
    if len(text) > _LONGEST or matches("", pattern) is None:
        return None
    if sign in ("/", "//"):
        if re.fullmatch(r"\[[^\]]+\]", pattern) and sign == "//":
            return "".join(replacement if matches(character, pattern) else character for character in text)
        if re.search(r"[*?\[]", pattern):
            return None
        return text.replace(pattern, replacement, 1 if sign == "/" else -1) if pattern else text
    lengths = range(len(text) + 1)
    for length in lengths if len(sign) == 1 else reversed(lengths):
        if "#" in sign and matches(text[:length], pattern):
            return replacement + text[length:]
        if "%" in sign and matches(text[len(text) - length :], pattern):
            return text[: len(text) - length] + replacement
    return text
