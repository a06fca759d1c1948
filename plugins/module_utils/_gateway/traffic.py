"""What the requests since this process began add up to: counters, histograms and each model's recent speed."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass, field
from statistics import median

from prometheus_client import Histogram, disable_created_metrics

from .._contract.usage import FIGURES, Record, figures_of

_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_MEANINGS = {
    "queue": "The time that a request has waited in the gateway.",
    "first_token": "The time until the first token, or until the whole answer if it is not streamed.",
    "request": "The whole time of a request.",
}
_RECENT, _LEAST_TO_MEASURE = 20, 8  # answers, and tokens


@dataclass
class _Recent:
    first_tokens: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT))
    speeds: deque[float] = field(default_factory=lambda: deque(maxlen=_RECENT))


class Traffic:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.counts: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(FIGURES))  # by user and model
        self.histograms = [
            Histogram(f"gpulab_gateway_{name}_seconds", meaning, ["model"], buckets=_BUCKETS, registry=None)
            for name, meaning in _MEANINGS.items()
        ]
        self._by_model: dict[str, list[Histogram]] = {}
        self._recent: dict[str, _Recent] = defaultdict(_Recent)

    def note(self, record: Record, *, is_stream: bool) -> None:
        counts = self.counts[record.user, record.model]
        counts[:] = map(int.__add__, counts, figures_of(record))
        if not (record.host or record.queue_seconds):
            return
        if record.model not in self._by_model:
            self._by_model[record.model] = [histogram.labels(record.model) for histogram in self.histograms]
        first = record.first_token_seconds
        for histogram, seconds in zip(self._by_model[record.model], (record.queue_seconds, first, record.seconds)):
            if seconds is not None:
                histogram.observe(seconds)
        if is_stream and first is not None:
            recent, tokens = self._recent[record.model], record.completion_tokens or 0
            recent.first_tokens.append(first)
            if tokens >= _LEAST_TO_MEASURE and record.seconds > first:
                recent.speeds.append((tokens - 1) / (record.seconds - first))

    def speed(self, name: str) -> dict[str, float | None]:
        """Medians of its last streams."""
        recent = self._recent.get(name) or _Recent()
        figures = {"first_token_seconds": recent.first_tokens, "tokens_per_second": recent.speeds}
        return {key: round(median(values), 2) if values else None for key, values in figures.items()}
