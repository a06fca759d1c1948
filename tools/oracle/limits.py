"""`python -m oracle.limits LOCK`, in that lock's Python, records what vLLM allows beside a model's plain form.

With a further PART, only the architectures whose names hold it are asked about their caches again.
"""

import contextlib
import importlib
import io
import os
import signal
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from . import card, questions
from .ask import CAPABILITIES, attempt, forget_the_card, too_long
from .corpus import FOLDER, load, save

_CACHES = ("fp8", "fp8_e5m2")
_DENSE, _MIXTURE = "Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B"
_INT4 = {"weights": {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}, "targets": ["Linear"]}
_FP8 = {"weights": {"num_bits": 8, "type": "float", "strategy": "channel"}, "targets": ["Linear"]}
_COMPRESSED = {"quant_method": "compressed-tensors", "format": "pack-quantized", "ignore": ["lm_head"]}
CHECKPOINTS = {
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True},
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True},
    "auto-round": {"quant_method": "auto-round", "bits": 4, "group_size": 128, "sym": True},
    "fp8": {"quant_method": "fp8", "activation_scheme": "dynamic"},
    "modelopt fp8": {"quant_method": "modelopt", "quant_algo": "FP8"},
    "nvfp4": {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16},
    "compressed-tensors int4": {**_COMPRESSED, "config_groups": {"all": _INT4}},
    "compressed-tensors fp8": {**_COMPRESSED, "format": "float-quantized", "config_groups": {"all": _FP8}},
}
_GEMMA4_IMAGE = {"default_output_length": 280, "num_soft_tokens": 280}  # the corpus leaves these keys out
_PARALLEL = (["--data-parallel-size", "4"], ["--data-parallel-size", "4", "--enable-expert-parallel"])


def _built(files: dict[str, Any], flags: list[str], capability: tuple[int, int], *, whole: bool = False) -> Any:
    card.CARD.capability = capability
    forget_the_card()
    found = attempt(questions.read, files, flags)
    return found if "error" in found else attempt(questions.build, files, flags, found, capability, 1, whole)


def _caches(files: dict[str, Any]) -> dict[str, Any]:
    cards = sorted(one for one in CAPABILITIES if one >= (8, 0))
    return {
        cache: {"{}.{}".format(*one): _built(files, ["--kv-cache-dtype", cache], one) for one in cards}
        for cache in _CACHES
    }


def _whole_items(files: dict[str, Any]) -> dict[str, Any]:
    """The tokens of an image, a video or a sound, for a model that has to read each in one batch."""
    config = files["config.json"]
    if config.get("model_type", "").startswith("gemma4"):
        files = {**files, "config.json": {**config, "vision_config": config["vision_config"] | _GEMMA4_IMAGE}}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = questions.engine_arguments(files, [], Path(scratch, "model"))
        arguments.language_model_only = False
        config = arguments.create_model_config()
        if not (config.is_multimodal_model and config.is_mm_prefix_lm):
            return {}
        model_class = importlib.import_module("vllm.model_executor.model_loader").get_model_architecture(config)[0]
        context = importlib.import_module("vllm.multimodal.processing.context").InputProcessingContext
        info = model_class._processor_factory.info(context(config, MagicMock()))
        return dict(info.get_mm_max_tokens_per_item(4096, dict.fromkeys(info.get_supported_mm_limits(), 1)) or {})


def _with_cache(files: dict[str, Any], quantization: dict[str, Any]) -> dict[str, Any]:
    """Only the attention is built, since the kernels of quantized weights need a card."""
    from vllm.config import set_current_vllm_config

    card.CARD.capability = CAPABILITIES[0]
    forget_the_card()
    files = {"config.json": {**files["config.json"], "quantization_config": quantization}}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = questions.engine_arguments(files, ["--kv-cache-dtype", "fp8_e5m2"], Path(scratch, "model"))
        config = arguments.create_engine_config()
        card.join_groups(1, 1)
        attention = importlib.import_module("vllm.model_executor.layers.attention").Attention
        shared = {"cache_config": config.cache_config, "quant_config": config.quant_config}
        default = importlib.import_module("vllm.utils.torch_utils").set_default_torch_dtype
        with set_current_vllm_config(config), default(config.model_config.dtype), card.on_meta():
            attention(32, 128, 1.0, 8, prefix="model.layers.0.self_attn.attn", **shared)
    return {}


def main(lock: str, part: str = "") -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, too_long)
    card.plug_in()
    published, answers = load("published"), load(f"{lock}/answers")
    runs = [
        name for name in published if answers[name].get("runner") == "generate" and "config.json" in published[name]
    ]
    by_class = {answers[name]["class"]: questions.without_remote_code(published[name])[0] for name in runs}
    with contextlib.redirect_stdout(io.StringIO()):
        found = {
            "quantizations": sorted(
                importlib.import_module("vllm.model_executor.layers.quantization").QUANTIZATION_METHODS
            ),
            "e5m2 with": {name: attempt(_with_cache, published[_DENSE], one) for name, one in CHECKPOINTS.items()},
            "whole items": {name: attempt(_whole_items, files) for name, files in by_class.items()},
            "weights": {
                " ".join(flags): _built(published[_MIXTURE], flags, CAPABILITIES[0], whole=True) for flags in _PARALLEL
            },
        }
        found |= {f"caches of {name}": _caches(files) for name, files in by_class.items() if part in name}
    save(FOLDER / lock / "limits.json", (load(f"{lock}/limits") if part else {}) | found)
    os._exit(0)  # torch takes long to end


if __name__ == "__main__":
    main(*sys.argv[1:])
