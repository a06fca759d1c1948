"""The gateway's `/metrics`."""

from __future__ import annotations

from typing import Any, Collection, Iterable, Iterator, Mapping, Sequence

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from .._contract.usage import FIGURES
from .traffic import Traffic

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
Entries = Sequence[Mapping[str, Any]]
_MEANINGS = (
    "Requests",
    "Requests that failed or were refused",
    "Tokens of prompts",
    "Tokens of answers",
    "Requests for which the engine gave no count of tokens",
)
_OF_A_MODEL = (
    ("open_requests", "running", "Requests that have a place on a replica."),
    ("waiting_requests", "waiting", "Requests in the gateway's queue."),
    ("places", "places", "Requests that its replicas can run at once."),
)
_OF_A_CARD = (
    ("card_load_ratio", "load", "The share of the time in which a card computes."),
    ("card_temperature_celsius", "temperature", "A card's temperature."),
    ("card_power_watts", "power", "The power that a card draws."),
)


class _Lab(Collector):
    def __init__(self, models: Entries, hosts: Entries, traffic: Traffic, on_demand: Collection[str]) -> None:
        self._models, self._hosts, self._traffic, self._on_demand = models, hosts, traffic, on_demand

    def collect(self) -> Iterator[Metric]:
        yield from self._usage()
        yield from self._states()
        yield from self._cards()

    def _usage(self) -> Iterator[Metric]:
        counts = self._traffic.counts.copy()  # this runs in a thread
        for position, (name, meaning) in enumerate(zip(FIGURES, _MEANINGS)):
            counter = CounterMetricFamily(f"gpulab_gateway_{name}", f"{meaning}.", labels=("user", "model"))
            for labels, figures in counts.items():
                counter.add_metric(labels, figures[position])
            yield counter
        for histogram in self._traffic.histograms:
            yield from histogram.collect()
        for name, key, meaning in _OF_A_MODEL:
            yield _gauge(name, meaning, ["model"], ((model["name"], model[key]) for model in self._models))

    def _states(self) -> Iterator[Metric]:
        yield _gauge(
            "model_ready",
            "Whether some replica serves the name, will when it is asked, or has lent its card.",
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
        faults = ((host["name"], one["name"], one["is_faulty"]) for host in self._hosts for one in host["models"])
        yield _gauge("replica_faulty", "Whether something is wrong with a replica.", ["host", "model"], faults)
        answering = [host for host in self._hosts if host["state"] == "ok"]
        full = ((host["name"], _has_a_full_disk(host)) for host in answering)
        yield _gauge("disk_full", "Whether a disk that the models need is full.", ["host"], full)

    def _cards(self) -> Iterator[Metric]:
        cards = [(host["name"], _label_of(one), one) for host in self._hosts for one in host["cards"]]
        labels = ["host", "card"]
        working = ((host, card, one["state"] != "lost") for host, card, one in cards if one["state"] != "unknown")
        yield _gauge("card_up", "Whether a card answers.", labels, working)
        for key in ("total", "used"):
            sizes = ((host, card, one["memory"][key]) for host, card, one in cards)
            yield _gauge(f"card_memory_{key}_bytes", f"A card's {key} memory.", labels, sizes)
        loans = [(host, card, one["loan"]) for host, card, one in cards if one.get("loan")]
        lent = ((host, card, loan["user"], 1) for host, card, loan in loans)
        yield _gauge("card_lent", "Who has borrowed a card, as a label.", [*labels, "user"], lent)
        ends = ((host, card, loan["until"]) for host, card, loan in loans)
        yield _gauge("card_loan_end_seconds", "When its loan ends, in Unix time.", labels, ends)
        for name, key, meaning in _OF_A_CARD:
            yield _gauge(name, meaning, labels, ((host, card, one.get(key)) for host, card, one in cards))

    def _is_ready(self, model: Mapping[str, Any]) -> bool:
        return model["state"] in ("ready", "asleep", "lent") or (
            model["state"] == "loading" and model["name"] in self._on_demand
        )


def _has_a_full_disk(host: Mapping[str, Any]) -> bool:
    return any(fault and thing.startswith("disk") for thing, fault in host["conditions"].items())


def _label_of(card: Mapping[str, Any]) -> object:
    return card.get("pci_address") if card["index"] is None else card["index"]


def _gauge(name: str, meaning: str, labels: Sequence[str], samples: Iterable[Sequence[Any]]) -> Metric:
    """Each sample has its labels, and then its value."""
    gauge = GaugeMetricFamily(f"gpulab_gateway_{name}", meaning, labels=labels)
    for *values, value in samples:
        if value is not None:
            gauge.add_metric(list(map(str, values)), value)
    return gauge


def metrics_text(models: Entries, hosts: Entries, traffic: Traffic, on_demand: Collection[str]) -> bytes:
    return generate_latest(_Lab(models, hosts, traffic, on_demand))
