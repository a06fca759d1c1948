"""The chat template and the added tokens among a model's files, as transformers finds them."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any, Mapping

from .source import ModelFiles

TEMPLATE_LIMIT = 2**18
_FILE = "chat_template.jinja"
_TOKENIZER_START = 2**21  # the added tokens come before the vocabulary


def template_in(source: ModelFiles, tokenizer_config: Mapping[str, Any]) -> str:
    """The one for requests with tools. It is empty if there is none, and cut just past the limit."""
    if _FILE in source.sizes:
        return source.read(_FILE, 0, min(source.sizes[_FILE], TEMPLATE_LIMIT + 1)).decode(errors="replace")
    found = tokenizer_config.get("chat_template")
    if not found and "chat_template.json" in source.sizes:
        found = source.read_json("chat_template.json").get("chat_template")
    if isinstance(found, list):
        named = {str(one.get("name")): one.get("template") for one in found if isinstance(one, dict)}
        found = named.get("tool_use") or named.get("default")
    return found[: TEMPLATE_LIMIT + 1] if isinstance(found, str) else ""


def added_tokens(source: ModelFiles, tokenizer_config: Mapping[str, Any]) -> list[str] | None:
    """Without the thousands of numbered spares. None if the files do not tell."""
    listed = tokenizer_config.get("added_tokens_decoder")
    entries = list(listed.values()) if isinstance(listed, dict) else None
    if not entries and "tokenizer.json" in source.sizes:
        start = source.read("tokenizer.json", 0, min(source.sizes["tokenizer.json"], _TOKENIZER_START))
        rest = re.split(r'"added_tokens":\s*', start.decode(errors="replace"), maxsplit=1)[-1]
        with contextlib.suppress(ValueError, RecursionError):
            entries = json.JSONDecoder().raw_decode(rest)[0]
    if not isinstance(entries, list):
        return None
    words = (entry.get("content") for entry in entries if isinstance(entry, dict))
    return [word for word in words if isinstance(word, str) and len(word) < 50 and not re.search(r"\d", word)][:2000]
