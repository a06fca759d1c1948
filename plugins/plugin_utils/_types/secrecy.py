"""What a message may repeat of the inventory, where one missing space or comma puts a key in the wrong place.

A key can be any text. So what we cannot read is shown only if it has the form of a number or of a name. Other messages
have to repeat paths and models' names, and from those the known forms of keys are taken out.
"""

from __future__ import annotations

import re

from ...module_utils._system.urls import without_login

HIDDEN = "***"
# After `hf_`, a plain word makes a name, as in `hf_overrides`.
_KEY = re.compile(r"\b(?:(?:sk-|github_pat_|glpat-)[\w-]{6,}|(?:hf|gh[opsu])_(?![a-z]{1,14}\d?(?:_|\b))[^\W_]{6,})")
_NUMBER = re.compile(r"[-+]?[0-9]{1,7}(?:[-.,:/ ][0-9]{1,7}){0,5} ?[A-Za-z%]{0,4}")
_WORD = r"[a-z]{1,14}(?:[0-9]{1,3}[a-z]?)?"
_WORDS = rf"-{{0,2}}{_WORD}(?:[-_.](?:{_WORD}|[0-9]{{1,3}})){{0,7}}"
_CAPITALIZED = r"(?:[A-Z]{1,4}[a-z]{2,12}){1,5}"


def without_keys(message: str) -> str:
    return _KEY.sub(HIDDEN, without_login(message))


def holds_key(text: str) -> bool:
    return without_keys(text) != text


def is_number(text: str) -> bool:
    """Or a size, a day, an IPv4 address or the like."""
    return bool(_NUMBER.fullmatch(text))


def is_name(text: str) -> bool:
    """Words, as in `max-model-len`, `NCCL_P2P_LEVEL` or `MemoryMax`."""
    words = re.fullmatch(_WORDS, text.lower() if text.isupper() else text) or re.fullmatch(_CAPITALIZED, text)
    return bool(words) and not holds_key(text)


def shown(name: object) -> str:
    """For what stands in the place of a name."""
    return str(name) if is_name(str(name)) or is_number(str(name)) else HIDDEN
