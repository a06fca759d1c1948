"""The engines. To add one, give it a package here and a line in this registry."""

from __future__ import annotations

from .base.engine import AnyEngine
from .llama_cpp.engine import LlamaCpp
from .vllm.engine import Vllm

_ALL: list[AnyEngine] = [
    Vllm(),
    LlamaCpp(),
]
ENGINES = {engine.name: engine for engine in _ALL}
BUILT_IN = tuple(variant for engine in _ALL for variant in engine.variants)
