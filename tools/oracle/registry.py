"""What vLLM and its transformers know before they see a model."""

import contextlib
import importlib
import inspect
from typing import Any

from .questions import said

_TRAITS = {
    "is_text_generation_model": "generates",
    "is_pooling_model": "pools",
    "supports_transcription": "transcribes",
    "supports_transcription_only": "only_transcribes",
    "supports_pp": "pipeline",
    "is_hybrid": "hybrid",
    "is_attention_free": "attention_free",
}


def architectures() -> dict[str, Any]:
    registry = importlib.import_module("vllm.model_executor.models.registry")
    found: dict[str, Any] = {
        name: {"dropped_after": last} for name, last in registry._PREVIOUSLY_SUPPORTED_MODELS.items()
    }
    for name, model in registry.ModelRegistry.models.items():
        try:
            model_class = model.load_model_cls()
        except Exception as failure:
            found[name] = {"error": said(failure)}
            continue
        info = registry._ModelInfo.from_model_cls(model_class)
        traits = {ours: getattr(info, theirs) for theirs, ours in _TRAITS.items()}
        traits["lora"] = importlib.import_module("vllm.model_executor.models.interfaces").supports_lora(model_class)
        traits["encoder"] = info.attn_type == "encoder_only" or info.default_seq_pooling_type == "CLS"
        traits["scores"] = info.score_type != "bi-encoder"
        traits["draft"] = name in registry._SPECULATIVE_DECODING_MODELS
        found[name] = {"traits": sorted(trait for trait, has in traits.items() if has)}
    return found


def config_classes() -> dict[str, Any]:
    """By `model_type`: the counts that stand in for missing keys, other names of keys, and the parts' own types."""
    from transformers import CONFIG_MAPPING

    own = importlib.import_module("vllm.transformers_utils.config")._CONFIG_REGISTRY
    found: dict[str, Any] = {}
    for family in {*CONFIG_MAPPING.keys(), *own}:
        found[family] = {}
        with contextlib.suppress(Exception):
            config_class = own[family] if family in own else CONFIG_MAPPING[family]
            parameters = inspect.signature(config_class.__init__).parameters.values()
            found[family]["defaults"] = {p.name: p.default for p in parameters if type(p.default) in (int, bool)}
            found[family]["aliases"] = dict(config_class.attribute_map)
            whole = config_class()
            text = whole.get_text_config()
            found[family] |= {"text": text.model_type} if text is not whole else {}
            found[family] |= {"layer_types": list(text.layer_types)} if text is whole else {}
    return found
