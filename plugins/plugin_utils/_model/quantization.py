"""How weights are quantized, from `quantization_config`. Many a model named AWQ is something else."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .shape import section


@dataclass(frozen=True)
class Quantization:
    method: str  # as the variants name it, where they do
    bits: int = 8
    group: int = 0  # inputs that share a scale; a shard must hold whole groups
    cache: str | None = None  # the type that the checkpoint asks for
    scales_cache: bool = False  # whether it does so in the format of compressed-tensors
    act_order: bool = False  # whether GPTQ has reordered the inputs
    activations: bool = False  # whether they are quantized too
    has_nvfp4: bool = False  # in some layers, beside FP8 in others


def _count(value: object, default: int = 0) -> int:
    return value if type(value) is int and 0 < value <= 4096 else default


def read_quantization(config: Mapping[str, Any]) -> Quantization | None:
    keys = ("quantization_config", "compression_config")
    found = section(config, *keys) or section(section(config, "text_config"), *keys)
    if not found:
        return None
    return replace(
        _weights(found), cache=_cache_type(found), scales_cache="compressed" in str(found.get("quant_method"))
    )


def _cache_type(found: Mapping[str, Any]) -> str | None:
    both = {**found, **section(found, "quantization")}
    scheme, algorithm = section(both, "kv_cache_scheme"), str(both.get("kv_cache_quant_algo")).upper()
    return "fp8" if scheme.get("num_bits") == 8 or algorithm == "FP8" else None


def _weights(found: Mapping[str, Any]) -> Quantization:
    method = str(found.get("quant_method", "bitsandbytes" if "load_in_4bit" in found else "unnamed")).lower()[:40]
    if method in ("compressed-tensors", "compressed_tensors"):
        return _compressed_tensors(found)
    if method.startswith("modelopt"):
        algorithm = str(section(found, "quantization").get("quant_algo", found.get("quant_algo"))).upper()
        if "FP4" in algorithm:
            return Quantization("nvfp4", 4, 16)
        return Quantization("modelopt fp8", has_nvfp4=_has_four_bits({**found, **section(found, "quantization")}))
    if method == "fp8":
        block = found.get("weight_block_size")
        return Quantization("fp8", 8, _count(block[-1]) if isinstance(block, list) and block else 0)
    bits = _count(found.get("bits", found.get("w_bit")), 8 if found.get("load_in_8bit") else 4)
    group = _count(found.get("group_size", found.get("q_group_size")))
    # With one group for a whole channel, the order means nothing.
    return Quantization(method.removesuffix("_marlin"), bits, group, act_order=bool(group and found.get("desc_act")))


def _has_four_bits(found: Mapping[str, Any]) -> bool:
    groups, layers = section(found, "config_groups"), section(found, "quantized_layers")
    return any(section(section(groups, name), "weights").get("num_bits") == 4 for name in groups) or any(
        "FP4" in str(section(layers, name).get("quant_algo")) for name in layers
    )


def _compressed_tensors(found: Mapping[str, Any]) -> Quantization:
    groups = section(found, "config_groups")
    schemes = [section(section(groups, name), "weights") for name in groups]
    scheme = min(schemes, key=lambda weights: _count(weights.get("num_bits"), 16), default={})
    bits, group = _count(scheme.get("num_bits"), 4), _count(scheme.get("group_size"))
    if scheme.get("type") == "float":
        return (
            Quantization("nvfp4", 4, group)
            if bits == 4
            else Quantization("fp8", 8, 128 * (scheme.get("strategy") == "block"))
        )
    activations = any(section(section(groups, name), "input_activations") for name in groups)
    return Quantization(f"compressed-tensors int{bits}", bits, group, activations=activations)
