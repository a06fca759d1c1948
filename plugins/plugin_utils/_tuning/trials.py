"""Runs trials on the host, and keeps the time."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from ...module_utils._contract.tuning import TURNS, Measured, TrialSpec, Use, Workload
from .._render.model_unit import claims_of, needs_of
from .search import CURRENT, Edits, Ended
from .subject import PlannedTrial, Subject

# The tokens of a prompt or a turn, and of an answer: on cards, and on a CPU.
_SIZES = {"chat": ((512, 128), (96, 48)), "agents": ((4096, 256), (192, 96)), "batch": ((512, 128), (96, 48))}
_SHARE_OF_ONE_TRIAL = 1 / 8  # of the whole time, for its workload
_SLOWER_WHEN_FULL = 2  # reading a whole context, against reading the workload's prompts
_SPARE = 1.5


def label(edits: Edits) -> str:
    return ", ".join(map(str, edits)) or "current"


def workload_for(subject: Subject, use: Use) -> Workload:
    placement = subject.current.model.placement
    prompt, answer = _SIZES[use][placement.layout.on_cpu]
    room = placement.fit.context * 0.6 / (TURNS if use == "agents" else 1)
    scale = min(room / (prompt + answer), 1)
    clients = 4 * placement.layout.concurrency  # as many as any candidate has slots
    return {
        "use": use,
        "prompt_tokens": int(prompt * scale),
        "answer_tokens": int(answer * scale),
        "clients": min(clients, 256),
        "rounds": 0,
    }


class HostBench:
    def __init__(
        self, subject: Subject, use: Use, seconds: int, call: Callable[..., dict[str, Any]], say: Callable[[str], None]
    ) -> None:
        """`call` is for the functions of `_apply/tuning.py`."""
        self._subject, self._seconds, self._call, self._say = subject, seconds, call, say
        self._which = {"service": subject.current.model.service.name, "tuning_id": secrets.token_hex(8)}
        self.workload = workload_for(subject, use)
        self.discarded: dict[Edits, str] = {}
        self._plans = cache(subject.planned)
        self._deadline, self._number, self._load_seconds = math.inf, 0, 0.0
        self._fastest: Measured | None = None

    def begin(self) -> None:
        self._deadline = time.monotonic() + self._seconds
        self._call("tuning.begin", **self._which, seconds=self._seconds)

    def end(self) -> None:
        while not self._call("tuning.end", **self._which)["is_over"]:
            self._say("Waiting for the last trial to end")

    def planned(self, edits: Edits) -> PlannedTrial | None:
        found = self._plans(edits) if edits else self._subject.current
        if isinstance(found, str):
            self.discarded[edits] = found
            return None
        return found

    def identity(self, edits: Edits) -> object | None:
        planned = self.planned(edits)
        return planned and (*sorted(map(tuple, planned.model.service.engine_lines)), *sorted(planned.model.env.items()))

    @property
    def _left(self) -> float:
        """Without what the model takes to come back."""
        return self._deadline - time.monotonic() - _SPARE * self._load_seconds - min(self._seconds / 20, 10)

    def has_time_for(self, trials: int, stressed: Edits | None) -> bool:
        fastest = self._fastest
        seconds = fastest["seconds"] if fastest else 0
        # Where all have been cut short, only a far faster one can still be proved.
        each = self._load_seconds + seconds * (0.5 if fastest and fastest["is_cut"] else _SPARE)
        stress = 0.0
        if stressed is not None and fastest and fastest["first_token_seconds"]:
            at_once = self.workload["clients"] / 2 if self.workload["use"] == "batch" else 1
            a_token = fastest["first_token_seconds"] / self.workload["prompt_tokens"] / at_once
            stress = math.prod(self._stress(stressed)) * a_token * _SLOWER_WHEN_FULL
        # A test that cannot end in any case must not keep the candidates from being measured.
        stress = min(stress, self._seconds / 2) if trials > 4 else stress
        return trials * each + stress < self._left

    def _stress(self, edits: Edits) -> list[int]:
        """One request more than the cache holds is as many as all slots can ask of it."""
        planned = self.planned(edits)
        assert planned
        layout, fit = planned.model.placement.layout, planned.model.placement.fit
        return [min(layout.concurrency, (layout.requests_at_once(fit) or layout.concurrency) + 1), fit.context]

    def measure(self, edits: Edits, cut_after: float, answers_below: float, *, stress: bool = False) -> Measured:
        if self._left <= 0:
            raise Ended("the time is over")
        trial = self._spec(edits, min(cut_after, self._seconds * _SHARE_OF_ONE_TRIAL), answers_below, stress=stress)
        title = f"Trial {trial['number']}, {label(edits)}"
        while not (seen := self._call("tuning.follow", **self._which, trial=trial))["result"]:
            if seen["ended"]:
                raise Ended(seen["ended"])
            self._say(f"{title}: {seen['doing']}")
        result: Measured = seen["result"]
        if result["failure"] and self._left <= 0:
            raise Ended("the time is over")
        if edits == CURRENT:
            self._load_seconds = result["load_seconds"]
            self.workload["rounds"] = self.workload["rounds"] or max(result["rounds"], 1)
        if not result["failure"] and (not self._fastest or result["seconds"] < self._fastest["seconds"]):
            self._fastest = result
        took = f"{'more than ' if result['is_cut'] else ''}{result['seconds']:.1f} s"
        self._say(f"{title}: {result['failure'] or took}")
        return result

    def _spec(self, edits: Edits, cut_after: float, answers_below: float, *, stress: bool) -> TrialSpec:
        planned, current = self.planned(edits), self._subject.current.model
        assert planned
        model, self._number = planned.model, self._number + 1
        # Other settings may have to compile kernels first. A load that takes far longer is a hang.
        loading = min(model.launch.timeout, 5 * self._load_seconds + 60) if edits else model.launch.timeout
        return {
            "number": self._number,
            "argv": self._subject.argv(model),
            "env": {name: value for name, value in model.env.items() if current.env.get(name) != value},
            "unset": sorted(current.env.keys() - model.env.keys()),
            "port": self._subject.port,
            "needs": needs_of(model.placement),
            "claims": claims_of(model.placement, self._subject.host),
            "workload": self.workload,
            "cut_after": cut_after,
            "answers_below": min(answers_below, self._seconds),
            "stress": self._stress(edits) if stress else None,
            "seconds": self._left if stress else min(self._left, loading + 3 * cut_after + 30),
        }
