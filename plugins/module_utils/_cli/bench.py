"""`gpulab bench`: what a running model does, alone and at its concurrency, beside what the plan expected."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .._contract.paths import KEY_VARIABLE, KEYS, unit_name
from .._contract.unit_files import launch_in
from .._launcher.probe import Probe
from .._launcher.questions import Question, questions
from .._launcher.status import StartFailed
from .._status.snapshot import Snapshot
from .._system.files import read_fields

_TOKENS, _ROUNDS, _TIMEOUT = 128, 3, 900
_PROMPT = "Tell a long story about a lighthouse."


class CannotMeasure(Exception):
    pass


def measure(snapshot: Snapshot, name: str) -> dict[str, Any]:
    info, unit = snapshot.services[name], unit_name(name)
    launch = launch_in(snapshot.units[unit]["text"]) if unit in snapshot.units else None
    if not (launch and info.url):
        raise CannotMeasure(f"{name} does not answer on this host. Run `gpulab status`.")
    if not info.on_demand and (state := snapshot.status_of(name).state) != "ready":
        raise CannotMeasure(f"{name} is {state}. Run `gpulab doctor`.")
    key = read_fields(Path(KEYS, unit), "=").get(KEY_VARIABLE) if info.keyed else None
    if info.keyed and not key:
        raise CannotMeasure(f"only root can read the key of {name}. Run it with sudo.")
    # It is asked as clients ask it, so that an on-demand model loads and stays loaded.
    public = snapshot.state.models[name].port
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(info.listen, info.listen)
    options = argparse.Namespace(
        address=address, port=public, tls=info.url.startswith("https"), path_prefix=launch.option("path-prefix")
    )
    bench = _Bench(Probe(options, key), launch.option("probe"), launch.option("model"))
    try:
        alone, together = bench.alone(), bench.together(info.concurrency or 1)
    except (StartFailed, ValueError, LookupError, TypeError) as failure:
        raise CannotMeasure(f"{name} gave no usable answer: {failure}") from None
    return {
        "format": 1,
        "name": name,
        "unit": "tokens" if bench.generates else "requests",
        "alone": round(alone, 1),
        "concurrency": info.concurrency or 1,
        "together": round(together, 1),
        "estimate": dict(zip(("low", "high"), info.speed)) if info.speed else None,
    }


def bench_text(found: dict[str, Any]) -> str:
    unit, count, estimate = found["unit"], found["concurrency"], found["estimate"]
    expected = f"the plan expected {estimate['low']} to {estimate['high']}" if estimate else "the plan has no estimate"
    lines = [f"{found['name']}, one request: {found['alone']} {unit} a second; {expected}"]
    if count > 1:
        each = found["together"] / count
        lines.append(
            f"{found['name']}, {count} at once: {found['together']} {unit} a second in all, or {each:.1f} each"
        )
    return "\n".join(lines)


class _Bench:
    def __init__(self, probe: Probe, task: str, model: str) -> None:
        self._probe, self._task, self._model = probe, task, model
        self.generates = task in ("chat", "completion")

    def alone(self) -> float:
        """As in the estimate, the time up to the first token is left out."""
        self._ask(1)  # loads it, and warms it up
        first = statistics.median(self._ask(1)[1] for _ in range(_ROUNDS))
        if not self.generates:
            return 1 / first
        count, seconds = sorted((self._ask(_TOKENS) for _ in range(_ROUNDS)), key=lambda pair: pair[1])[_ROUNDS // 2]
        return (count - 1) / (seconds - first) if count > 1 and seconds > first else count / seconds

    def together(self, requests: int) -> float:
        began = time.monotonic()
        with ThreadPoolExecutor(requests) as pool:
            done = sum(count for count, _ in pool.map(self._ask, [_TOKENS] * requests))
        return done / (time.monotonic() - began)

    def _ask(self, tokens: int) -> tuple[int, float]:
        """How much was done, and in how many seconds."""
        question = questions(self._task, self._model, _PROMPT, tokens)[0]
        if self.generates:
            question = Question(question.path, json.dumps({**json.loads(question.body), "ignore_eos": True}).encode())
        began = time.monotonic()
        reply = self._probe.reply_to(question, _TIMEOUT)
        seconds = time.monotonic() - began
        return int(json.loads(reply)["usage"]["completion_tokens"]) if self.generates else 1, seconds
