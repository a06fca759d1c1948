"""Has vLLM read a model's config with its flags, as a start begins. This runs in vLLM's Python."""

from __future__ import annotations

import importlib
import json
import os
import re
import struct
import tempfile
from pathlib import Path
from typing import Any, Mapping

from .parser import serve_parser

_ANY_RELEASE_READS = {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
# The class is imported for its traits, and that may need the card that this check does without.
_NO_VERDICT = "failed to be inspected"


def _failure(flags: list[str], file: str, config: Mapping[str, Any]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        # Which kernels a quantization gets depends on the card too.
        Path(folder, file).write_text(json.dumps(_unquantized(config)), encoding="utf-8")
        if file == "params.json":  # vLLM knows Mistral's format by this name
            Path(folder, "consolidated.safetensors").write_bytes(struct.pack("<Q", 2) + b"{}")
        try:
            parsed = serve_parser()[0].parse_args(["serve", folder, *flags])
            parsed.model, parsed.tokenizer = folder, None  # offline, vLLM looks both up as soon as it has them
            arguments = importlib.import_module("vllm.engine.arg_utils").AsyncEngineArgs.from_cli_args(parsed)
            arguments.quantization, arguments.generation_config, arguments.skip_tokenizer_init = None, "vllm", True
            arguments.create_model_config()
        except Exception as failure:
            words = " ".join(str(failure).replace(folder, "the model").split()) or repr(failure)
            return re.sub(r"^1 validation error for \w+ (?:Value error, )?| \[type=\w+, input.*", "", words)[:600]
    return None


def _unquantized(config: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in config.items() if key not in ("quantization_config", "compression_config")}
    return {key: _unquantized(value) if isinstance(value, dict) else value for key, value in kept.items()}


def complaint_about(argv: list[str], file: str, config: Mapping[str, Any], env: Mapping[str, str]) -> str | None:
    os.environ.update(env)
    failure = _failure(argv[3:], file, config)
    for name in env:  # the next model is checked in this process too
        del os.environ[name]
    if failure and (_NO_VERDICT in failure or _failure([], "config.json", _ANY_RELEASE_READS)):
        print(f"The model's config is not checked, as this vLLM cannot read it without a card ({failure}).")
        return None
    return failure
