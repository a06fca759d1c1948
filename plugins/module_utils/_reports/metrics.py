"""The gateway's `/metrics`."""

from __future__ import annotations

from typing import Any, Collection, Mapping, Sequence

from .._cli.metrics import exposition
from .._escaping import prometheus_label
from .._usage import FIGURES

_MEANINGS = (
    "Requests",
    "Requests that failed or were refused",
    "Tokens of prompts",
    "Tokens of answers",
    "Requests whose tokens could not be counted",
)


def _labels(**values: object) -> str:
    return "{" + ",".join(f"{key}={prometheus_label(str(value or ''))}" for key, value in values.items()) + "}"


def _is_ready(model: Mapping[str, Any], on_demand: Collection[str]) -> bool:
    return model["state"] in ("ready", "asleep") or (model["state"] == "loading" and model["name"] in on_demand)


def metrics_text(status: Mapping[str, Any], today: Sequence[Mapping[str, Any]], on_demand: Collection[str]) -> str:
    """The counters start again each day, so that deleting old records never makes one go back to anything but zero."""
    hosts, known = status["hosts"], [model for model in status["models"] if model["state"] != "unknown"]
    cards = {_labels(host=h["name"], card=str(c["index"])): c["memory"] for h in hosts for c in h["cards"]}
    totals = [
        (f"gateway_{name}_total", "counter", f"{meaning} since midnight in UTC.",
         {_labels(user=row["user"], model=row["model"]): row[name] for row in today})
        for name, meaning in zip(FIGURES, _MEANINGS)
    ]  # fmt: skip
    return exposition([
        *totals,
        ("gateway_model_ready", "gauge", "Whether some replica serves the name, or will when it is asked.",
         {_labels(model=model["name"]): _is_ready(model, on_demand) for model in known}),
        ("gateway_replica_state", "gauge", "Each replica's state, as a label.",
         {_labels(host=h["name"], model=m["name"], state=m["state"]): 1 for h in hosts for m in h["models"]}),
        ("gateway_host_up", "gauge", "Whether a host tells its state.",
         {_labels(host=host["name"]): host["state"] == "ok" for host in hosts}),
        *(
            (f"gateway_card_memory_{key}_bytes", "gauge", f"A card's {key} memory.",
             {labels: memory[key] for labels, memory in cards.items() if memory[key] is not None})
            for key in ("total", "used")
        ),
    ])  # fmt: skip
