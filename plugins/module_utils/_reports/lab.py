"""What the gateway answers about the lab. nginx has checked the key, and passes on whose it is."""

from __future__ import annotations

import base64
import json
import random
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from typing import Any, Mapping

from .._contract.backends import Backend, backend_label, common_features, name_digest, read_backends, read_status_ports
from .._usage import FIGURES, Usage, day_of, summed
from .hosts import Hosts, HostState
from .metrics import metrics_text
from .serving import Reply, refusal, serve

_BEST_FIRST = ("ready", "loading", "asleep", "unknown", "failed", "down", "stopped")
_DAYS_SHOWN = 30
_UNKNOWN: dict[str, object] = {"driver": None, "cards": [], "problems": []}


def serve_lab() -> None:
    serve(Lab(sys.stdin.read()).answer)


def _state(backend: Backend, states: Mapping[str, HostState]) -> str:
    if not (host := states.get(backend.host)):
        return "unknown"
    state = next((model["state"] for model in host["models"] if model["name"] == backend.model), "down")
    return state if state in _BEST_FIRST else "unknown"


class Lab:
    def __init__(self, stored: str) -> None:
        self._backends, self._hosts = read_backends(stored), Hosts(read_status_ports(stored))
        self._replicas: dict[str, list[Backend]] = {}
        for backend in self._backends:
            for name in backend.names:
                self._replicas.setdefault(name, []).append(backend)
        self._by_digest = {name_digest(name): replicas for name, replicas in self._replicas.items()}
        self._usage, self._reading = Usage(), threading.Lock()

    def answer(self, request: BaseHTTPRequestHandler) -> Reply:
        path, _, query = request.path.partition("?")
        if path == "/loaded":
            return 200, self._loaded(self._by_digest.get(query, []))
        user = json.loads(base64.b64decode(request.headers["X-Gpulab-User"]))
        if path == "/status.json":
            return 200, self._status(user)
        if path == "/usage.json":
            rows = [row for row in self._rows(_DAYS_SHOWN) if user["admin"] or row["user"] == user["name"]]
            return 200, {"format": 1, "time": time.time(), "rows": rows}
        if path == "/metrics" and user["admin"]:
            on_demand = {name for one in self._backends if one.on_demand for name in one.names}
            return 200, metrics_text(self._status({**user, "models": None}), self._today(), on_demand)
        if path == "/metrics":
            return refusal(403, "admin_only", "The metrics are for an admin's key.")
        return refusal(404, "route_not_found", "The gateway has no such route.")

    def _rows(self, days: int) -> list[dict[str, Any]]:
        with self._reading:
            return list(self._usage.rows((time.time() // 86400 - days + 1) * 86400))

    def _today(self) -> list[dict[str, Any]]:
        """With zeros for those of earlier days, or Prometheus would not see their counters start again."""
        rows, today = self._rows(_DAYS_SHOWN), day_of(time.time())
        return summed(
            (row if row["day"] == today else {**row, **dict.fromkeys(FIGURES, 0)} for row in rows), ["user", "model"]
        )

    def _loaded(self, replicas: list[Backend]) -> str:
        """The label of the one to try first, or nothing if any will do."""
        states = self._hosts.states({one.host for one in replicas}, patience=1.5)
        found = {backend_label(one.host, one.model): _state(one, states) for one in replicas}
        best = min(found.values(), key=_BEST_FIRST.index, default="unknown")
        labels = [label for label, state in found.items() if state == best]
        if best == "asleep":  # always the same, or requests that come together would wake them all
            return labels[0]
        return random.choice(labels) if best in ("ready", "loading") and len(labels) < len(found) else ""

    def _status(self, user: Mapping[str, Any]) -> dict[str, Any]:
        states = self._hosts.states(self._hosts.ports, patience=3)
        models = [
            {
                "name": name,
                "state": min((_state(one, states) for one in replicas), key=_BEST_FIRST.index),
                "task": replicas[0].task,
                "features": common_features(replicas),
                "context": min((one.context for one in replicas if one.context), default=None),
            }
            for name, replicas in sorted(self._replicas.items())
            if user["models"] is None or name in user["models"]
        ]
        about = {key: user[key] for key in ("name", "admin", "max_requests", "requests_per_minute", "expires")}
        status = {"format": 1, "time": time.time(), "user": about, "models": models}
        return (
            {**status, "hosts": [self._host(name, state) for name, state in states.items()]}
            if user["admin"]
            else status
        )

    def _host(self, name: str, state: HostState) -> dict[str, Any]:
        if state:
            told = {key: state[key] for key in ("driver", "cards", "models", "problems")}
            return {"name": name, "state": "ok", "why": None, **told}
        address = self._hosts.ports[name].address
        why = f"It does not answer at {address}." if address else "It has no status port."
        models = [{"name": one.model, "state": "unknown", "why": None} for one in self._backends if one.host == name]
        return {"name": name, "state": "unknown", "why": why, "models": models, **_UNKNOWN}
