"""A model's shape, from the metadata of a GGUF."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...module_utils._models.tensors import LAYER_LIMIT
from .shape import INCOMPLETE, Layer, LinearState, Numbers, Shape


def from_gguf(config: Mapping[str, Any]) -> Shape:
    number = Numbers(config)
    family = str(config.get("architecture"))
    count, heads = number("block_count", most=LAYER_LIMIT), number("attention.head_count")
    hidden = number("embedding_length")
    state = _state(number, hidden)
    complete = bool(count and hidden and (heads or state.channels))
    count, heads, hidden = count or 80, heads or 64, hidden or 8192
    draft_layers = number("nextn_predict_layers", most=count - 1)
    own = count - draft_layers - number("attention.shared_kv_layers", most=count - draft_layers)
    caches = config.get("attention.causal") is not False
    layers = [_layer(number, family, n, max(hidden // heads, 1), state) for n in range(own if caches else 0)]
    return Shape(
        families=(family,),
        layers=(*layers, *[Layer("none")] * (count - draft_layers - len(layers))),
        draft_layers=draft_layers,
        hidden=hidden,
        heads=heads,
        intermediate=number("feed_forward_length"),
        expert_intermediate=number("expert_feed_forward_length"),
        vocabulary=number("vocab_size") or 262144,
        state=state,
        longest=number("context_length") or None,
        tied=False,
        unknown=None if complete else INCOMPLETE,
    )


def _state(number: Numbers, hidden: int) -> LinearState:
    if kernel := number("shortconv.l_cache"):
        return LinearState(hidden, kernel, 0, True)
    if width := number("kda.head_dim"):
        inner = number("attention.head_count") * width
        return LinearState(3 * inner, number("ssm.conv_kernel") or 4, inner * width, True)
    inner, size = number("ssm.inner_size"), number("ssm.state_size")
    return LinearState(inner + 2 * number("ssm.group_count") * size, number("ssm.conv_kernel") or 4, inner * size, True)


def _layer(number: Numbers, family: str, layer: int, width: int, state: LinearState) -> Layer:
    kv_heads = number("attention.head_count_kv", layer=layer)
    if "attention.head_count_kv" not in number.config:
        kv_heads = number("attention.head_count", layer=layer) or (0 if state.channels else 64)
    interval = number("full_attention_interval")
    if not kv_heads or (interval and (layer + 1) % interval):
        only_feeds_forward = family.startswith("nemotron_h") and number("feed_forward_length", layer=layer)
        return Layer("linear" if state.channels and not only_feeds_forward else "none")
    window = _window(number, layer)
    key, value = (
        number(*([f"attention.{part}_length_swa"] if window else []), f"attention.{part}_length") or width
        for part in ("key", "value")
    )
    value = 0 if number("attention.key_length_mla") else value
    index = number("attention.indexer.key_length")
    return Layer("sliding" if window else "full", kv_heads, key, value, window, family == "falcon-h1", index)


def _window(number: Numbers, layer: int) -> int:
    pattern = number.items("attention.sliding_window_pattern")
    period = (not pattern and number("attention.sliding_window_pattern")) or 1
    slides = pattern[layer] if layer < len(pattern) else (layer + 1) % period
    return number("attention.sliding_window") if slides else 0
