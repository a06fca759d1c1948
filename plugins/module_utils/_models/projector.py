"""What a projector for llama.cpp reads, and for which model."""

from __future__ import annotations

from typing import Any, Mapping

from .._contract.survey import ProjectorFacts

# Their converters wrote the image encoder's own width under the same key.
_OLD_KINDS = ("mlp", "mlp_norm", "ldp", "ldpv2", "resampler", "adapter")


def projector_facts(metadata: Mapping[str, Any]) -> ProjectorFacts:
    width = metadata.get("clip.vision.projection_dim") or metadata.get("clip.audio.projection_dim")
    is_old = metadata.get("clip.has_llava_projector") or metadata.get("clip.projector_type") in _OLD_KINDS
    hears = metadata.get("clip.has_audio_encoder") is True
    return {
        "width": width if type(width) is int and not is_old else None,
        "images": bool(metadata.get("clip.has_vision_encoder", not hears)),
        "audio": hears,
    }
