"""Our own figures, in Prometheus' text format."""

from __future__ import annotations

from .._escaping import prometheus_label
from .._gpu import diagnosis
from .status import Snapshot


def metrics_text(snapshot: Snapshot) -> str:
    driver, models = snapshot.gpu["driver"], snapshot.report()["models"]
    pending = driver["state"] == "mismatch" and not diagnosis.broken_install(driver)
    wanted = {f"{{model={prometheus_label(m['name'])}}}": m for m in models if m["state"] != "stopped"}
    families = [
        ("driver_ok", "gauge", "Whether the NVIDIA driver answers.", {"": driver["state"] == "ok"}),
        ("reboot_pending", "gauge", "Whether an upgraded driver waits for a reboot.", {"": pending}),
        ("model_ready", "gauge", "Whether a started model has answered and still runs.",
         {labels: model["state"] == "ready" for labels, model in wanted.items()}),
        ("model_restarts_total", "counter", "Restarts by systemd since the model was last started on purpose.",
         {labels: model["restarts"] for labels, model in wanted.items()}),
        ("model_start_seconds", "gauge", "How long its last start took.",
         {labels: model["ready_seconds"] for labels, model in wanted.items() if model["ready_seconds"] is not None}),
    ]  # fmt: skip
    if gateway := snapshot.gateway():
        families.append(("gateway_ready", "gauge", "Whether the gateway runs.", {"": gateway["state"] == "ready"}))
    lines = []
    for name, kind, meaning, samples in families:
        lines += [f"# HELP gpulab_{name} {meaning}", f"# TYPE gpulab_{name} {kind}"]
        lines += [f"gpulab_{name}{labels} {value:g}" for labels, value in samples.items()]
    return "\n".join([*lines, ""])
