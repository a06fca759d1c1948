"""llama.cpp on the host."""

from __future__ import annotations

import json
import subprocess
from typing import Any, Mapping

from ..protocol import Client, EngineOnHost, Watchdog
from . import architectures
from .api import LlamaCppApi

_NAME_DEVICES = {"--device", "--override-tensor", "--spec-draft-device", "--spec-draft-override-tensor"}
_FIXES = {
    r"invalid device: CUDA": "Check `nvidia-smi`, and try `llm_device_filter: false`.",
    r"unknown model architecture": "This release of llama.cpp does not know the model. Choose another `variant`.",
    r"invalid argument: ": "Correct `args`.",
    r"couldn't bind": "Another program has its port. Stop it, or change `port`.",
}


class _Watchdog(Watchdog):
    def shows_life(self, timeout: float) -> bool:
        # The loop that decodes answers this, between two batches. A completion would cost a user's prompt cache.
        return self.client.get("/metrics", self.patience) is not None


class LlamaCppOnHost(EngineOnHost):
    name = "llama_cpp"
    key_variable = "LLAMA_API_KEY"
    api = LlamaCppApi()
    watchdog = _Watchdog
    request_gauges = ("llamacpp:requests_processing", "llamacpp:requests_deferred")
    work_counter = "llamacpp:n_decode_total"
    log_echoes = ("exiting due to", "cleaning up before exit")
    log_crashes = ("GGML_ASSERT",)
    fixes = _FIXES

    def cache_tokens(self, client: Client) -> int | None:
        try:
            props = json.loads(client.get("/props", 5) or "")
            return int(props["default_generation_settings"]["n_ctx"] * props["total_slots"])
        except (ValueError, LookupError, TypeError):
            return None

    def without_reasoning(self, argv: list[str]) -> list[str]:
        return [*argv, "--reasoning-format", "none"]

    def complaint_about(self, argv: list[str]) -> str | None:
        """With `--version` last it only parses. Devices are left out: a card's state is no fault of the flags."""
        kept = [word for word, before in zip(argv, ["", *argv]) if not _NAME_DEVICES & {word, before}]
        done = subprocess.run([*kept, "--version"], capture_output=True, text=True, errors="replace")
        complaints = [line for line in done.stderr.splitlines() if line.startswith("error")]
        return (complaints or [f"exit status {done.returncode}"])[0] if done.returncode else None

    def complaint_about_model(self, argv: list[str], model: Mapping[str, Any]) -> str | None:
        return architectures.complaint_about(argv[0], model["architecture"])
