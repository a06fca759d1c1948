"""Tensor sizes, added up by the part of the model that decides where they are loaded."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterable, NamedTuple

LAYER_LIMIT = 2048
_LAYER = re.compile(r"(?:^|\.)(?:layers?|blk|blocks?|h)\.(\d{1,6})\.")
_KEYS = re.compile(r"\.(?:k_proj|qkv_proj|Wqkv|wk|c_attn|query_key_value|kv_a_proj_with_mqa|W_pack|wqkv|key)\.")
_ATTENTION = re.compile(r"attn|attention|\.mixer\.[qkv]_proj")
_FIRST_INPUT = re.compile(r"(?:q_proj|qkv_proj|up_proj|attn_q|attn_qkv|ffn_up)\.(?:weight\.)?lora_[Aa]")
_PARTS = (
    ("vision", re.compile(r"visual\.|vision_|multi_modal_projector|audio_tower|^(?:v|a|mm)\.")),
    ("draft", re.compile(r"(?:^|\.)mtp\.")),
    ("output", re.compile(r"(?:^|\.)lm_head\.|^output\.")),
    ("embedding", re.compile(r"embed_tokens|tok_embeddings|token_embd(?!_norm)|word_embeddings|(?:^|\.)wte\.")),
)


class Tensor(NamedTuple):
    name: str
    size: int
    floats: int  # its elements, if an engine casts them to the model's dtype; else 0
    inputs: int = 0  # the length of its rows


@lru_cache(maxsize=2**14)  # models of one family have the same names
def part_of(name: str) -> str:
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
        totals = parts.setdefault(part_of(tensor.name), [0, 0, 0])
        totals[0] += tensor.size
        totals[1] += tensor.size if tensor.floats else 0
        totals[2] += tensor.floats
    return parts


def layers_with_attention(tensors: Iterable[Tensor]) -> list[int]:
    """None at all, unless some tensor's name is known to be that of a projection of keys."""
    parts = [(part_of(tensor.name), tensor.name) for tensor in tensors if _ATTENTION.search(tensor.name)]
    named = [(int(part[len("layer.") :]), name) for part, name in parts if part.startswith("layer.")]
    return sorted({layer for layer, _ in named}) if any(_KEYS.search(name) for _, name in named) else []


def adapter_width(tensors: Iterable[Tensor]) -> int:
    """The hidden size of the model that a LoRA adapter was made for, or 0."""
    found = (t.inputs for t in tensors if _FIRST_INPUT.search(t.name) and part_of(t.name).startswith("layer."))
    return next(found, 0)
