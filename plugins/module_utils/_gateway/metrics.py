"""The gateway's `/metrics`."""

from __future__ import annotations

from typing import Any, Collection, Iterable, Iterator, Mapping, Sequence

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .._contract.usage import FIGURES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
Entries = Sequence[Mapping[str, Any]]
_MEANINGS = (
    "Requests",
    "Requests that failed or were refused",
    "Tokens of prompts",
    "Tokens of answers",
    "Requests whose tokens could not be counted",
)


class _Lab(Collector):
    def __init__(self, models: Entries, hosts: Entries, today: Entries, on_demand: Collection[str]) -> None:
        self._models, self._hosts, self._today, self._on_demand = models, hosts, today, on_demand

    def collect(self) -> Iterator[Metric]:
        # The counters start again each day, so that deleting old records never makes one go back to anything but zero.
        for name, meaning in zip(FIGURES, _MEANINGS):
            counter = CounterMetricFamily(
                f"gpulab_gateway_{name}", f"{meaning} since midnight in UTC.", labels=("user", "model")
            )
            for row in self._today:
                counter.add_metric((row["user"] or "", row["model"] or ""), row[name])
            yield counter
        yield _gauge(
            "model_ready",
            "Whether some replica serves the name, or will when it is asked.",
            ["model"],
            ((model["name"], self._is_ready(model)) for model in self._models if model["state"] != "unknown"),
        )
        yield _gauge(
            "replica_state",
            "Each replica's state, as a label.",
            ["host", "model", "state"],
            ((host["name"], one["name"], one["state"], 1) for host in self._hosts for one in host["models"]),
        )
        states = ((host["name"], host["state"] == "ok") for host in self._hosts)
        yield _gauge("host_up", "Whether a host tells its state.", ["host"], states)
        for key in ("total", "used"):
            sizes = [(host["name"], one["index"], one["memory"][key]) for host in self._hosts for one in host["cards"]]
            known = (size for size in sizes if size[-1] is not None)
            yield _gauge(f"card_memory_{key}_bytes", f"A card's {key} memory.", ["host", "card"], known)

    def _is_ready(self, model: Mapping[str, Any]) -> bool:
        return model["state"] in ("ready", "asleep") or (
            model["state"] == "loading" and model["name"] in self._on_demand
        )


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sequence[Any]]) -> Metric:
    """Each sample has its labels, and then its value."""
    gauge = GaugeMetricFamily(f"gpulab_gateway_{name}", meaning, labels=labels)
    for *values, value in samples:
        gauge.add_metric(list(map(str, values)), value)
    return gauge


def metrics_text(models: Entries, hosts: Entries, today: Entries, on_demand: Collection[str]) -> bytes:
    return generate_latest(_Lab(models, hosts, today, on_demand))
