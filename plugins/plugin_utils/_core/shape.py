"""The dimensions that decide a model's cache and how it splits, from config.json or GGUF metadata."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...module_utils._models.tensors import LAYER_LIMIT

Kind = Literal["full", "sliding", "linear", "none"]

# What transformers fills in where a published config is silent.
_GEMMA3 = {
    "vocab_size": 262208, "max_position_embeddings": 131072, "head_dim": 256, "num_attention_heads": 8,
    "num_key_value_heads": 4, "num_hidden_layers": 26, "hidden_size": 2304, "intermediate_size": 9216,
    "sliding_window": 4096, "tie_word_embeddings": True,
}  # fmt: skip
_LLAMA = {"num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096, "intermediate_size": 11008}
_IMPLIED: dict[str, Mapping[str, Any]] = {"gemma3": _GEMMA3, "gemma3_text": _GEMMA3, "llama": _LLAMA}
# Every so-manyth layer has full attention, and the others a window.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3": 6, "gemma3_text": 6, "gemma3n": 5, "gpt-oss": 2, "cohere2": 4, "olmo2": 4}
_KINDS: dict[str, Kind] = {"sliding_attention": "sliding", "linear_attention": "linear", "mamba": "linear"}


class Layer(NamedTuple):
    kind: Kind
    kv_heads: int
    key_width: int
    value_width: int  # 0 where values are read from the keys' latent


@dataclass(frozen=True)
class LinearState:
    """What one layer of linear attention holds for a request, however long."""

    channels: int = 0
    kernel: int = 1
    elements: int = 0
    float32: bool = False
    heads: tuple[int, ...] = ()


@dataclass(frozen=True)
class Shape:
    families: tuple[str, ...]
    layers: tuple[Layer, ...]
    draft_layers: int
    hidden: int
    heads: int
    intermediate: int
    expert_intermediate: int
    vocabulary: int
    window: int
    state: LinearState
    longest: int | None
    tied: bool
    warning: str | None


class _Numbers:
    """A config may hold anything. What is not a sane count is taken as absent."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    def __call__(self, *keys: str, layer: int | None = None, most: int = 2**31) -> int:
        for key in keys:
            value = self.config.get(key)
            if isinstance(value, list):
                sane = [item for item in value if type(item) is int]
                value = max(sane, default=0) if layer is None or layer >= len(sane) else sane[layer]
            if type(value) in (int, float) and value is not None and 1 <= value <= most:
                return int(value)
        return 0

    def items(self, key: str) -> list[Any]:
        value = self.config.get(key)
        return value if isinstance(value, list) else []


def section(config: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return next((config[key] for key in keys if isinstance(config.get(key), dict)), {})


def _warning(name: object, known: bool, complete: bool) -> str | None:
    if not complete:
        return "Its config lacks the number of layers or heads, so the memory estimate is a cautious guess."
    return None if known else f"The architecture {str(name)[:60]} is unknown here, so the memory estimate is cautious."


def from_config(config: Mapping[str, Any], architectures: Collection[str], sequence_limit: int | None = None) -> Shape:
    text = section(config, "text_config", "llm_config", "language_config")
    families = tuple(str(part["model_type"]) for part in (text, config) if "model_type" in part)
    family = families[0] if families else ""
    merged = {**_IMPLIED.get(family, {}), **{k: v for part in (config, text) for k, v in part.items() if v is not None}}
    number = _Numbers(merged)
    count = number("num_hidden_layers", "n_layer", "num_layers", "n_layers", most=LAYER_LIMIT)
    heads, hidden = (
        number("num_attention_heads", "n_head", "n_heads"),
        number("hidden_size", "n_embd", "d_model", "dim"),
    )
    names = _Numbers(config).items("architectures")
    known = any(isinstance(name, str) and name in architectures for name in names)
    warning = _warning(names[0] if names else family or "(unnamed)", known, bool(count and heads and hidden))
    count, heads, hidden = count or 80, heads or 64, hidden or 8192

    window = 0 if merged.get("use_sliding_window") is False else number("sliding_window")
    state = _config_state(number, hidden)
    kv_heads = (
        1 if merged.get("multi_query") is True else number("num_key_value_heads", "multi_query_group_num") or heads
    )
    width = number("head_dim", "kv_channels") or max(hidden // heads, 1)
    local = Layer("full", kv_heads, width, width)
    if number("kv_lora_rank"):
        local = Layer("full", 1, number("kv_lora_rank") + number("qk_rope_head_dim"), 0)
    whole = local
    if wide := number("global_head_dim"):
        whole = Layer("full", number("num_global_key_value_heads") or kv_heads, wide, wide)
    kinds = [_config_kind(number, family, layer, window, state) for layer in range(count)]
    return Shape(
        families=families,
        layers=tuple(whole if kind == "full" else local._replace(kind=kind) for kind in kinds),
        draft_layers=number("mtp_num_hidden_layers", "num_nextn_predict_layers", most=16),
        hidden=hidden,
        heads=heads,
        intermediate=number("intermediate_size", "n_inner", "ffn_hidden_size", "shared_expert_intermediate_size"),
        expert_intermediate=number("moe_intermediate_size"),
        vocabulary=number("vocab_size") or 262144,
        window=window,
        state=state,
        longest=min(filter(None, (_config_longest(number, family), sequence_limit)), default=None),
        tied=merged.get("tie_word_embeddings") is True,
        warning=warning,
    )


def _config_kind(number: _Numbers, family: str, layer: int, window: int, state: LinearState) -> Kind:
    named = number.items("layer_types")
    period = number("sliding_window_pattern") or _WINDOW_PERIODS.get(family)
    kind: Kind = "full"
    if layer < len(named):
        kind = _KINDS.get(str(named[layer]), "full")
    elif interval := number("full_attention_interval"):
        kind = "linear" if (layer + 1) % interval else "full"
    elif period:
        kind = "sliding" if (layer + 1) % period else "full"
    elif family in ("mistral", "mixtral", "phi3", "starcoder2"):
        kind = "sliding"
    return "full" if (kind == "sliding" and not window) or (kind == "linear" and not state.elements) else kind


def _config_state(number: _Numbers, hidden: int) -> LinearState:
    float32 = number.config.get("mamba_ssm_dtype") == "float32"
    if value_heads := number("linear_num_value_heads"):
        key_heads, key_width = number("linear_num_key_heads"), number("linear_key_head_dim")
        inner = value_heads * number("linear_value_head_dim")
        channels, kernel = 2 * key_heads * key_width + inner, number("linear_conv_kernel_dim") or 4
        return LinearState(channels, kernel, inner * key_width, float32, (value_heads, key_heads or 1))
    inner, size = number("mamba_expand") * hidden, number("mamba_d_state")
    channels = inner + 2 * number("mamba_n_groups") * size
    return LinearState(channels, number("mamba_d_conv") or 4, inner * size, float32)


def _config_longest(number: _Numbers, family: str) -> int:
    longest = number("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length")
    rope = section(number.config, "rope_parameters", "rope_scaling")
    kind, scaling = rope.get("rope_type", rope.get("type")), _Numbers(rope)
    if kind in ("linear", "dynamic") and "gemma3" not in family:  # Gemma 3's figure is scaled already
        longest *= scaling("factor", most=1024) or 1
    return longest - 2 if "roberta" in family and longest > 2 else longest  # two positions are padding


def from_gguf(config: Mapping[str, Any], architectures: Collection[str]) -> Shape:
    number = _Numbers(config)
    family = str(config.get("architecture"))
    count, heads = number("block_count", most=LAYER_LIMIT), number("attention.head_count")
    hidden = number("embedding_length")
    inner, size = number("ssm.inner_size"), number("ssm.state_size")
    complete = bool(count and hidden and (heads or inner))
    warning = _warning(family, family in architectures, complete)
    count, heads, hidden = count or 80, heads or 64, hidden or 8192
    draft_layers = number("nextn_predict_layers", most=count - 1)
    state = LinearState(
        inner + 2 * number("ssm.group_count") * size, number("ssm.conv_kernel") or 4, inner * size, True
    )
    return Shape(
        families=(family,),
        layers=tuple(_gguf_layer(number, family, n, max(hidden // heads, 1)) for n in range(count - draft_layers)),
        draft_layers=draft_layers,
        hidden=hidden,
        heads=heads,
        intermediate=number("feed_forward_length"),
        expert_intermediate=number("expert_feed_forward_length"),
        vocabulary=number("vocab_size") or 262144,
        window=number("attention.sliding_window"),
        state=state,
        longest=number("context_length") or None,
        tied=False,
        warning=warning,
    )


def _gguf_layer(number: _Numbers, family: str, layer: int, width: int) -> Layer:
    kv_heads = number("attention.head_count_kv", layer=layer)
    if "attention.head_count_kv" not in number.config:
        kv_heads = number("attention.head_count", layer=layer) or (0 if number("ssm.inner_size") else 64)
    interval = number("full_attention_interval")
    if not kv_heads or (interval and (layer + 1) % interval):
        return Layer("linear" if number("ssm.inner_size") else "none", 0, 0, 0)
    pattern = number.items("attention.sliding_window_pattern")
    period = _WINDOW_PERIODS.get(family, 1) if pattern else number("attention.sliding_window_pattern")
    period = period or _WINDOW_PERIODS.get(family, 1)
    sliding = number("attention.sliding_window") and (pattern[layer] if layer < len(pattern) else (layer + 1) % period)
    key, value = (
        number(*([f"attention.{part}_length_swa"] if sliding else []), f"attention.{part}_length") or width
        for part in ("key", "value")
    )
    return Layer("sliding" if sliding else "full", kv_heads, key, 0 if number("attention.key_length_mla") else value)
