"""A model's shape, from config.json or Mistral's params.json."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...module_utils._models.tensors import LAYER_LIMIT
from .._types.problems import listed
from .config_layers import config_layers, layer_names, unknown_names
from .config_state import config_state
from .shape import INCOMPLETE, Layer, Numbers, Shape
from .text_config import families_of, text_config

_LENGTHS = (
    "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions",
    "max_sequence_length", "max_seq_length", "seq_len",
)  # fmt: skip
_UNREAD_KEYS = (
    "compress_ratios",
    "number_of_conv_states",
    "index_kpool",
    "index_block_size",
    "sparse_attention_config",
)


def from_config(config: Mapping[str, Any], attention_layers: Collection[int] = ()) -> Shape:
    """`attention_layers` are those that have attention by their tensors' names, if those tell."""
    merged, families = text_config(config), families_of(config)
    number = Numbers(merged)
    count = number("decoder_layers", "num_hidden_layers", "n_layer", "num_layers", "n_layers", most=LAYER_LIMIT)
    count = count or len(layer_names(number)[:LAYER_LIMIT])
    heads = number("decoder_attention_heads", "num_attention_heads", "n_head", "n_heads")
    hidden = number("hidden_size", "n_embd", "d_model", "dim")
    complete = count and hidden and (heads or number("state_size"))
    count, heads, hidden = count or 80, heads or number("num_heads") or 64, hidden or 8192

    width = number("attention_head_dim", "head_dim", "hidden_size_per_head", "kv_channels") or max(hidden // heads, 1)
    state = config_state(number, hidden, heads, width)
    layers = config_layers(number, count, heads, width, has_state=bool(state.channels or state.elements))
    if attention_layers and max(attention_layers) < count:
        layers = [_without_attention(layer) if n not in attention_layers else layer for n, layer in enumerate(layers)]
    odd = [*unknown_names(number, count), *(key for key in _UNREAD_KEYS if merged.get(key))]
    return Shape(
        families=families,
        layers=tuple(layers),
        draft_layers=number("mtp_num_hidden_layers", "num_nextn_predict_layers", most=16),
        hidden=hidden,
        heads=heads,
        intermediate=number(
            "intermediate_size", "n_inner", "ffn_hidden_size", "shared_expert_intermediate_size", "hidden_dim"
        ),
        expert_intermediate=number("moe_intermediate_size"),
        vocabulary=number("vocab_size") or 262144,
        state=state,
        longest=_longest(number, families),
        tied=merged.get("tie_word_embeddings") is True,
        unknown=(f"its config has {listed(f'`{name}`' for name in odd[:3])}" if odd else None)
        if complete
        else INCOMPLETE,
    )


def _without_attention(layer: Layer) -> Layer:
    return Layer("linear" if layer.has_state else "none")


def _longest(number: Numbers, families: tuple[str, ...]) -> int | None:
    longest = number("model_max_length") or min(filter(None, map(number, _LENGTHS)), default=0)
    pads = any("roberta" in family for family in families) and longest > 2  # two positions are padding
    return longest - 2 * pads or None
