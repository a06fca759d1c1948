"""Tells a hung engine from a busy one. Neither engine's /health does."""

from __future__ import annotations

import re
import threading

from .probe import Probe

# One of these moves with every step, also while a long prompt is read and no token comes.
_VLLM_WORK = re.compile(r"^vllm:(?:\w+_tokens_total|\w+_cache_usage_perc|num_preemptions)\w*\b.*", re.MULTILINE)


class Watchdog:
    def __init__(self, probe: Probe, engine: str, patience: int) -> None:
        self._probe, self._engine, self._patience = probe, engine, patience
        self._work: list[str] = []
        self._question: threading.Thread | None = None
        self._answered = False

    def shows_life(self, timeout: float) -> bool:
        if self._engine == "llama_cpp":
            # The loop that decodes answers this, between two batches. A completion would cost a user's prompt cache.
            return self._probe.get("/metrics", self._patience) is not None
        metrics = self._probe.get("/metrics", timeout)
        before, self._work = self._work, self._work if metrics is None else _VLLM_WORK.findall(metrics)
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
        self._answered = self._probe.answers(self._patience)
