"""llama.cpp on the host."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
from typing import Any, Mapping, Sequence

from ..protocol import Client, EngineOnHost, Watchdog
from . import architectures
from .api import LlamaCppApi

_NAME_DEVICES = {"--device", "--override-tensor", "--spec-draft-device", "--spec-draft-override-tensor"}
_SWITCHES = ("--offline", "--metrics")
_FIXES = {
    r"invalid device: CUDA": "Check `nvidia-smi`, and try `llm_device_filter: false`.",
    r"unknown model architecture": "This release of llama.cpp does not know the model. Choose another `variant`.",
    r"(?:invalid|unknown) argument: ": "Correct `args`.",
    r"couldn't bind": "Another program has its port. Stop it, or change `port`.",
}


def _parse(argv: list[str], timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """With `--version` last it only parses."""
    return subprocess.run([*argv, "--version"], capture_output=True, text=True, errors="replace", timeout=timeout)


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

    def without_unknown(self, argv: list[str], optional: Sequence[str]) -> list[str]:
        """One at a time, and not from --help, which in forks leaves out flags that they have."""
        for flag in (flag for flag in optional if flag in argv):
            start = argv.index(flag)
            end = start + 1 + (flag not in _SWITCHES)
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # the start says more of that
                done = _parse([argv[0], *argv[start:end]], timeout=60)
                if done.returncode and re.search(rf"(?:unknown|invalid) argument: {flag}\b", done.stderr + done.stdout):
                    argv = [*argv[:start], *argv[end:]]
        return argv

    def complaint_about(self, argv: list[str]) -> str | None:
        """Devices are left out: a card's state is no fault of the flags."""
        kept = [word for word, before in zip(argv, ["", *argv]) if not _NAME_DEVICES & {word, before}]
        done = _parse(kept)
        complaints = [line for line in done.stderr.splitlines() if line.startswith("error")]
        return (complaints or [f"exit status {done.returncode}"])[0] if done.returncode else None

    def complaint_about_model(self, argv: list[str], model: Mapping[str, Any]) -> str | None:
        return architectures.complaint_about(argv[0], model["architecture"])
