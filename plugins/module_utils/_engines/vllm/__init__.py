"""vLLM on the host. What only a job needs is imported late, since each run and each launcher load this."""

from __future__ import annotations

import re
import threading
from typing import Any, Mapping, Sequence

from ..protocol import Client, EngineOnHost, Watchdog
from .api import VllmApi

# Deployed units have this folder of the runtime on their PYTHONPATH, so it holds nothing else.
GUARD_FOLDER = "_runtime/vllm_path"
_GUARD = {f"{GUARD_FOLDER}/gpulab_guard.py": "guard.py"}
PINS_FILE = "pins.txt"  # among the inputs of a job that builds or installs a wheel
TORCH_VARIABLE = "GPULAB_TORCH"  # a folder with the pinned torch, which a build can read and not change
NO_P2P_FLAG = "--disable-custom-all-reduce"  # NCCL's variable alone leaves vLLM a way to use those transfers
_REASONING_FLAG = "--reasoning-parser"
# One of these moves with every step, also while a long prompt is read and no token comes.
_WORK = re.compile(r"^vllm:(?:\w+_tokens_total|\w+_cache_usage_perc|num_preemptions)\w*\b.*", re.MULTILINE)
_FIXES = {
    r"Could not find nvcc": "Correct `CUDA_HOME` in `env`, or take it out. With a bundle, make that anew.",
    r"out of resource: shared memory": "The kernel is too large for this card. Use a 16-bit `dtype`, or llama.cpp.",
    r"Free memory on ": "Another process holds the memory. End it, or have it placed anew with `llm_refresh`.",
    r"KV cache is needed|No available memory for the cache": "Lower `context` or `concurrency`, or raise `memory`.",
    r"No CUDA GPUs are available": "Check `nvidia-smi`, and try `llm_device_filter: false`.",
    r"trust_remote_code": "If you trust the model's own code, put `trust-remote-code: true` in `args`.",
    r"are not supported for now|does not recognize this architecture": (
        "This release of vLLM does not know the model. Choose another `variant` or `engine`."
    ),
    r"unrecognized arguments": "Correct `args`.",
}


def parser_flags(tools: str | None, reasoning: str | None) -> dict[str, list[str]]:
    """By feature."""
    flags = {"tools": ["--tool-call-parser", tools, "--enable-auto-tool-choice"]} if tools else {}
    return {**flags, "reasoning": [_REASONING_FLAG, reasoning]} if reasoning else flags


class _Watchdog(Watchdog):
    _work: Sequence[str] = []
    _question: threading.Thread | None = None
    _answered = False

    def shows_life(self, timeout: float) -> bool:
        metrics = self.client.get("/metrics", timeout)
        before, self._work = self._work, self._work if metrics is None else _WORK.findall(metrics)
        if metrics is not None and (self._work != before or not self._work):  # without counters, busy looks like hung
            return True
        # Idle or hung. One question at a time, since a busy engine would only queue them.
        if not (self._question and self._question.is_alive()):
            self._question = threading.Thread(target=self._ask, daemon=True)
            self._question.start()
        self._question.join(timeout)
        answered, self._answered = self._answered, False
        return answered

    def _ask(self) -> None:
        self._answered = self.client.answers(self.patience)


class VllmOnHost(EngineOnHost):
    name = "vllm"
    key_variable = "VLLM_API_KEY"
    api = VllmApi()
    watchdog = _Watchdog
    request_gauges = ("vllm:num_requests_running", "vllm:num_requests_waiting")
    work_counter = "vllm:prompt_tokens_total"
    no_p2p_flags = (NO_P2P_FLAG,)
    runtime_files = _GUARD
    log_prefixes = (r"\([\w ]+ pid=\d+\) ?", r"\[rank\d+\]: ?", r"ERROR [\d-]+ [\d:]+ \[[^\]]*\] ?")
    log_echoes = ("See root cause above",)
    fixes = _FIXES

    def copies(self, argv: Sequence[str]) -> int:
        given = re.findall(r"\0(?:--data[-_]parallel[-_]size|-dp)[=\0](\d+)", "\0".join(argv))
        return int(given[-1]) if given else 1

    def cache_tokens(self, client: Client) -> int | None:
        info = re.search(r"^vllm:cache_config_info\{(.*)\}", client.get("/metrics", 5) or "", re.MULTILINE)
        labels = {name: int(value) for name, value in re.findall(r'(\w+)="(\d+)"', info[1] if info else "")}
        return (
            labels.get("kv_cache_size_tokens") or labels.get("num_gpu_blocks", 0) * labels.get("block_size", 0) or None
        )

    def find_parsers(self, question: Mapping[str, Any]) -> dict[str, list[str]]:
        from . import chat_parsers

        flags = parser_flags(*chat_parsers.choose_for_model(question))
        return {feature: words for feature, words in flags.items() if feature in question["wanted"]}

    def without_reasoning(self, argv: list[str]) -> list[str]:
        return [word for word, before in zip(argv, ["", *argv]) if _REASONING_FLAG not in (word, before)]

    def complaint_about(self, argv: list[str]) -> str | None:
        from . import parser

        return parser.complaint_about(argv)

    def complaint_about_model(self, argv: list[str], model: Mapping[str, Any]) -> str | None:
        from . import model_config

        return model_config.complaint_about(argv, model["file"], model["config"], model["env"])
