"""A template's format: whether it calls tools and thinks, and the shape in which it writes both."""

from __future__ import annotations

import json
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ....module_utils._contract.digest import digest
from ....module_utils._contract.samples import QUESTION, THOUGHT, Sample
from ....module_utils._models.chat import TEMPLATE_LIMIT
from .conversations import render
from .samples import TAG, opens_a_thought, samples_of

KNOWN = Path(__file__).with_name("formats.json")  # by a published template's digest, which spares the plan a rendering
_NO_CALLS = "its chat template has no way to write a call"
_FAILS = "its chat template fails on a conversation that holds a call"
_UNREADABLE = "its chat template cannot be rendered within our limits"


class Format(NamedTuple):
    shape: str | None  # a digest. None if it writes neither calls nor thoughts
    without_tools: str | None  # why it cannot take tools
    thinks: bool  # by a prompt that opens a thought, or a switch. A template that only prints thoughts proves nothing


@cache
def _known() -> dict[str, Format]:
    return {key: Format(*fields) for key, fields in json.loads(KNOWN.read_bytes()).items()}


@lru_cache(maxsize=256)
def format_of(template: str) -> Format:
    if not re.search("tool|think", template, re.IGNORECASE):
        return Format(None, _NO_CALLS, False)
    return _known().get(digest(template)) or rendered_format(template)[0]


@lru_cache(maxsize=256)
def rendered_format(template: str) -> tuple[Format, list[Sample]]:
    if len(template) > TEMPLATE_LIMIT or not (conversations := render(template)):
        return Format(None, _UNREADABLE, False), []
    samples, usual = samples_of(template, conversations), conversations[0]
    calls = any(sample["calls"] for sample in samples)
    fails = usual.answer.plain and not any(turn.plain for _, turn in usual.calls)
    thoughts = [sample for sample in samples if THOUGHT in sample["text"]]
    has_switch = len({sample["prompt"] for sample in samples if not sample["calls"]}) > 1
    thinks = any(has_switch or opens_a_thought(sample["prompt"]) for sample in thoughts)
    shape = digest(thinks, *map(_shape, samples)) if calls or thoughts else None
    return Format(shape, None if calls else _FAILS if fails else _NO_CALLS, thinks), samples


def _shape(sample: Sample) -> list[object]:
    """Without what fine-tunes change: white space, the system prompt and the names of the roles."""
    begun = [tag for tag in TAG.findall(sample["prompt"].rpartition(QUESTION)[2]) if "think" in tag.lower()]
    return [sample["settings"], begun, "".join(sample["text"].split())]
