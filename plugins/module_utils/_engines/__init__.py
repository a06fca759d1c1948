"""The engines' side on the host. To add one, give it a package here and a line in this registry."""

from __future__ import annotations

from .llama_cpp import LlamaCppOnHost
from .protocol import EngineOnHost
from .vllm import VllmOnHost

_ALL: list[EngineOnHost] = [
    VllmOnHost(),
    LlamaCppOnHost(),
]
ENGINES_ON_HOST = {engine.name: engine for engine in _ALL}
APIS = [engine.api for engine in _ALL]
