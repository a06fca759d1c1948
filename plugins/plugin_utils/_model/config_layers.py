"""Each layer's cache, from a config. Models say which layer is which by a list, a pattern or a period."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .shape import Kind, Layer, Numbers, section

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("full_attention", "attention", "indexed_attention", "deepseek_sparse_attention", "*"), "full"),
    **dict.fromkeys(("linear_attention", "mamba", "conv", "M"), "linear"),
    **dict.fromkeys(("mlp", "moe", "-", "E"), "none"),
    "hybrid": "full",  # with a state beside it
    "sliding_attention": "sliding",
    "chunked_attention": "chunked",
}
_KV_HEADS = (
    "n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups", "n_kv_heads",
)  # fmt: skip


def layer_names(number: Numbers) -> list[str]:
    """As the config lists them, where it does."""
    pattern = number.config.get("hybrid_override_pattern")
    listed = number.items("layers_block_type", "layer_types")
    return [str(name) for name in listed or (pattern if isinstance(pattern, str) else ())]


def unknown_names(number: Numbers, count: int) -> list[str]:
    return sorted({name[:40] for name in layer_names(number)[:count] if name not in _KINDS})


def config_layers(number: Numbers, count: int, heads: int, width: int, *, has_state: bool) -> list[Layer]:
    config, names = number.config, layer_names(number)
    window = 0 if config.get("use_sliding_window") is False else number("sliding_window")
    windows = {"sliding": window, "chunked": number("attention_chunk_size")}
    usual = {kind: _attention(number, kind, heads, width) for kind in ("full", "sliding", "chunked")}
    side_by_side = has_state and bool(number("mamba_d_ssm")) and not names
    layers = []
    for index in range(count):
        kind = _KINDS.get(names[index], "full") if index < len(names) else _unlisted_kind(number, index, has_state)
        kind = "full" if windows.get(kind) == 0 or (kind == "linear" and not has_state) else kind
        if kind in usual and index < count - number("num_kv_shared_layers"):  # the last may read the others' caches
            layer = _with_own_keys(usual[kind], number, index, heads)
            both = side_by_side or (has_state and names[index : index + 1] == ["hybrid"])
            layers.append(
                layer._replace(kind=kind, window=windows.get(kind, 0), also_state=both) if layer.attends else layer
            )
        else:
            layers.append(Layer("linear" if kind == "linear" else "none"))
    return layers


def _unlisted_kind(number: Numbers, index: int, has_state: bool) -> Kind:
    config = number.config
    if has_state and not number("mamba_d_ssm"):
        return "full" if _attends(number, index) else "linear"
    if index < len(flags := number.items("hybrid_layer_pattern")):
        return "sliding" if flags[index] else "full"
    if index < len(flags := number.items("no_rope_layers")) and number("attention_chunk_size"):
        return "chunked" if flags[index] else "full"
    if index < len(sizes := number.items("sliding_window")):  # Mistral's own format has a window for each layer
        return "sliding" if sizes[index] else "full"
    if period := number("sliding_window_pattern", "_sliding_window_pattern"):
        return "sliding" if (index + 1) % period else "full"
    if config.get("use_sliding_window") is True and "max_window_layers" in config:
        return "sliding" if index >= number("max_window_layers") else "full"
    usual = number.items("usual_layer_types")
    return _KINDS.get(usual[index % len(usual)], "full") if usual else "sliding"


def _attends(number: Numbers, index: int) -> bool:
    """In a model that also has recurrent layers."""
    config = number.config
    if listed := Numbers(section(config, "linear_attn_config")).items("full_attn_layers"):
        return index + 1 in listed
    if config.keys() & {"attn_layer_indices", "full_attn_idxs"}:
        return index in number.items("attn_layer_indices", "full_attn_idxs")
    if index < len(flags := number.items("attn_type_list")):
        return bool(flags[index])
    if period := number("attn_layer_period"):
        return index % period == number("attn_layer_offset")
    if period := number("full_attention_interval", "layer_group_size"):
        return not (index + 1) % period
    if usual := number.items("usual_layer_types"):
        return _KINDS.get(usual[index % len(usual)]) != "linear"
    return bool(number("num_attention_heads"))


def _attention(number: Numbers, kind: str, heads: int, width: int) -> Layer:
    config = number.config
    if rank := number("kv_lora_rank"):
        return Layer("full", 1, rank + number("qk_rope_head_dim"), index_width=number("index_head_dim"))
    kv_heads = Numbers(section(config, "attn_config"))("kv_n_heads") or number(*_KV_HEADS) or heads
    if config.get("multi_query") is True and config.get("new_decoder_architecture") is not True:
        kv_heads = 1
    value_width = number("v_head_dim") or width
    if kind == "sliding" and number("swa_head_dim"):
        kv_heads, width = number("swa_num_key_value_heads") or kv_heads, number("swa_head_dim")
        value_width = number("swa_v_head_dim") or width
    elif kind == "full" and number("global_head_dim"):
        fewer = config.get("attention_k_eq_v") is True and number("num_global_key_value_heads")
        kv_heads, width = fewer or kv_heads, number("global_head_dim")
        value_width = width
    encoder_tokens = number("max_source_positions") if config.get("is_encoder_decoder") is True else 0
    return Layer("full", kv_heads, width, value_width, encoder_tokens=encoder_tokens)


def _with_own_keys(layer: Layer, number: Numbers, index: int, heads: int) -> Layer:
    """What the config says of this one layer."""
    if number.items("indexer_types")[index : index + 1] == ["shared"]:
        layer = layer._replace(index_width=0)
    if own := _numbered(section(number.config, "per_layer_config"), index):
        width = Numbers(own)("head_dim")
        layer = layer._replace(kv_heads=Numbers(own)(*_KV_HEADS) or layer.kv_heads)
        layer = layer._replace(key_width=width, value_width=width) if width else layer
    for block in number.items("block_configs")[index : index + 1]:
        attention = section(block, "attention") if isinstance(block, dict) else {}
        if attention.get("no_op") or attention.get("replace_with_linear"):
            return Layer("none")
        if group := Numbers(attention)("n_heads_in_group"):
            layer = layer._replace(kv_heads=max(heads // group, 1))
    return layer


def _numbered(entries: Mapping[str, Any], index: int) -> dict[str, Any]:
    return section(entries, str(index), f"{index:02}", f"{index:03}") if entries else {}
