"""Our own figures, in Prometheus' text format."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

from .._contract.paths import unit_name
from .._gpu import diagnosis
from .._status.snapshot import Snapshot
from .._survey.deployed import load_record
from .._system.escaping import prometheus_label


def metrics_text(snapshot: Snapshot) -> str:
    driver, models = snapshot.gpu["driver"], snapshot.report()["models"]
    pending = driver["state"] == "mismatch" and not diagnosis.broken_install(driver)
    wanted = {f"{{model={prometheus_label(m['name'])}}}": m for m in models if m["state"] != "stopped"}
    families = [
        ("driver_ok", "gauge", "Whether the NVIDIA driver answers.", {"": driver["state"] == "ok"}),
        ("reboot_pending", "gauge", "Whether an upgraded driver waits for a reboot.", {"": pending}),
        ("model_ready", "gauge", "Whether a model serves, or will when it is asked.",
         {labels: snapshot.is_well(model["name"]) for labels, model in wanted.items()}),
        ("model_restarts_total", "counter", "Restarts by systemd since the model was last started on purpose.",
         {labels: model["restarts"] for labels, model in wanted.items()}),
        ("model_start_seconds", "gauge", "How long its last start took.",
         {labels: model["ready_seconds"] for labels, model in wanted.items() if model["ready_seconds"] is not None}),
    ]  # fmt: skip
    on_demand = {labels: model for labels, model in wanted.items() if model["on_demand"]}
    totals = {labels: load_record(unit_name(model["name"])) for labels, model in on_demand.items()}
    families += [
        ("model_loaded", "gauge", "Whether an on-demand model is loaded.",
         {labels: model["state"] == "ready" for labels, model in on_demand.items()}),
        ("model_loads_total", "counter", "Its loads.", {labels: one.loads for labels, one in totals.items()}),
        ("model_load_seconds_total", "counter", "The time that they took.",
         {labels: one.load_seconds for labels, one in totals.items()}),
        ("model_evictions_total", "counter", "How often it has left for a neighbour.",
         {labels: one.evictions for labels, one in totals.items()}),
        ("model_eviction_seconds_total", "counter", "The time that neighbours have waited for that.",
         {labels: one.eviction_seconds for labels, one in totals.items()}),
        ("model_failures_total", "counter", "Its failed loads, crashes and hangs.",
         {labels: one.failures for labels, one in totals.items()}),
    ] if on_demand else []  # fmt: skip
    loans = [(card["index"], card["loan"]) for card in snapshot.report()["cards"] if card["loan"]]
    if lent := {f'{{card="{index}",user={prometheus_label(loan["user"])}}}': 1 for index, loan in loans}:
        families.append(("card_lent", "gauge", "Who has borrowed a card, as a label.", lent))
    if gateway := snapshot.gateway():
        families.append(("gateway_ready", "gauge", "Whether the gateway runs.", {"": gateway["state"] == "ready"}))
    return exposition(families)


def exposition(families: Iterable[tuple[str, str, str, Mapping[str, Any]]]) -> str:
    """Each is a name, a type, a meaning, and values by their labels."""
    lines = []
    for name, kind, meaning, samples in families:
        lines += [f"# HELP gpulab_{name} {meaning}", f"# TYPE gpulab_{name} {kind}"]
        lines += [f"gpulab_{name}{labels} {value:.12g}" for labels, value in samples.items()]
    return "\n".join([*lines, ""])
