"""Tensor sizes, added up by the part of the model that decides where they are loaded."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterable, NamedTuple

LAYER_LIMIT = 2048
_LAYER = re.compile(r"(?:^|\.)(?:layers?|blk|blocks?|h)\.(\d{1,6})\.")
_PARTS = (
    ("vision", re.compile(r"visual\.|vision_|multi_modal_projector|audio_tower|^(?:v|a|mm)\.")),
    ("draft", re.compile(r"(?:^|\.)mtp\.")),
    ("output", re.compile(r"(?:^|\.)lm_head\.|^output\.")),
    ("embedding", re.compile(r"embed_tokens|token_embd|word_embeddings|(?:^|\.)wte\.")),
)


class Tensor(NamedTuple):
    name: str
    size: int
    floats: int  # its elements, if an engine casts them to the model's dtype; else 0


@lru_cache(maxsize=2**14)  # models of one family have the same names
def _part(name: str) -> str:
    for part, pattern in _PARTS:
        if pattern.search(name):
            return part
    layer = _LAYER.search(name)
    if not layer or int(layer[1]) >= LAYER_LIMIT:
        return "other"
    return f"{'experts' if '_exps' in name or '.experts.' in name else 'layer'}.{int(layer[1])}"


def add_up(tensors: Iterable[Tensor]) -> dict[str, list[int]]:
    """By part: bytes on disk, the bytes of those that are plain floats, and the number of those floats."""
    parts: dict[str, list[int]] = {}
    for tensor in tensors:
        totals = parts.setdefault(_part(tensor.name), [0, 0, 0])
        totals[0] += tensor.size
        totals[1] += tensor.size if tensor.floats else 0
        totals[2] += tensor.floats
    return parts
