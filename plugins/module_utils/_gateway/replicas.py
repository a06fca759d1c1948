"""What the hosts have reported, and which replicas can take a request. It does no I/O, and the clock is handed in."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from .._contract.digest import digest
from .._contract.events import lent_until
from .._relay import limits
from .._relay.messages import ModelReport

BEST_FIRST = ("ready", "loading", "asleep", "unresponsive", "unknown", "lent", "failed", "down", "stopped")
_RANKS = {state: rank for rank, state in enumerate(BEST_FIRST)}


class Remembered(msgspec.Struct):
    """Of a replica, through a restart of the gateway. Its host may be off then."""

    report: ModelReport
    is_outdated: bool


@dataclass(eq=False)
class HostState:
    name: str
    is_up: bool = False
    last_heard: float = -float("inf")


@dataclass(eq=False)
class Replica:
    host: HostState
    report: ModelReport
    weights: str | None = None  # the last that it was seen to serve
    is_outdated: bool = False
    open_requests: int = 0
    open_by_user: Counter[str] = field(default_factory=Counter)
    conversations: int = 0  # that are remembered here
    prompt_speed: float = 1000  # tokens a second, until it has been measured
    turn: int = 0  # when it was last chosen
    skipped_until: float = 0

    @property
    def state(self) -> str:
        return self.report.state if self.host.is_up and self.report.state in _RANKS else "unknown"

    @property
    def takes_requests(self) -> bool:
        return self.host.is_up and self.report.takes_requests

    @property
    def places(self) -> int:
        return self.report.places or limits.REQUESTS

    @property
    def free_places(self) -> int:
        return max(self.places - self.open_requests, 0)

    @cached_property
    def tag(self) -> str:
        return digest(self.host.name, self.report.name)


class Replicas:
    def __init__(self, clock: Callable[[], float], memory: Mapping[str, Sequence[Remembered]]) -> None:
        self._clock = clock
        self.hosts = {name: HostState(name) for name in memory}
        self.by_host = {
            name: [Replica(self.hosts[name], one.report, one.report.weights, one.is_outdated) for one in kept]
            for name, kept in memory.items()
        }
        self.by_name: dict[str, list[Replica]] = {}  # by the names that clients ask for
        self._index()

    def __iter__(self) -> Iterator[Replica]:
        return itertools.chain.from_iterable(self.by_host.values())

    def keep_hosts(self, names: Iterable[str]) -> None:
        self.hosts = {name: self.hosts.get(name) or HostState(name) for name in sorted(names)}
        self.by_host = {name: self.by_host.get(name, []) for name in self.hosts}
        self._index()

    def hear(self, name: str, reports: Sequence[ModelReport] | None) -> None:
        """None says that nothing has changed."""
        host = self.hosts[name]
        host.is_up, host.last_heard = True, self._clock()
        if reports is None:
            return
        known = {replica.report.name: replica for replica in self.by_host[name]}
        self.by_host[name] = [known.get(report.name) or Replica(host, report) for report in reports]
        for replica, report in zip(self.by_host[name], reports):
            if report != replica.report:
                replica.report, replica.skipped_until = report, 0
            if report.weights and report.weights != replica.weights:
                self._note_weights(replica, report.weights)
        self._index()

    def _note_weights(self, changed: Replica, weights: str) -> None:
        """Replicas may differ on purpose. One is outdated if it has what another has left, or if another has come
        with other weights while its host was off."""
        left, changed.weights, changed.is_outdated = changed.weights, weights, False
        for other in self:
            if other.report.name != changed.report.name or not other.weights:
                continue
            if other.weights == weights:
                other.is_outdated = False
            elif other.weights == left or not (left or other.host.is_up):
                other.is_outdated = True

    def confirm(self, models: Mapping[str, Collection[str]]) -> None:
        """A run has found that these, by host, are as the inventory says."""
        for replica in self:
            replica.is_outdated &= replica.report.name not in models.get(replica.host.name, ())

    def _index(self) -> None:
        by_name = defaultdict(list)
        for replica in self:
            for name in replica.report.names:
                by_name[name].append(replica)
        self.by_name = dict(sorted(by_name.items()))

    def memory(self) -> dict[str, list[Remembered]]:
        def lasting(one: Replica) -> Remembered:
            passing = {"state": "unknown", "why": None, "restarts": 0, "takes_requests": False, "back_within": 0}
            passing |= {"is_faulty": False, "is_changing": False}
            return Remembered(msgspec.structs.replace(one.report, weights=one.weights, **passing), one.is_outdated)

        return {name: list(map(lasting, replicas)) for name, replicas in self.by_host.items()}

    def usable(self, replicas: Sequence[Replica]) -> list[Replica]:
        found = [one for one in replicas if one.takes_requests]
        if any(one.state == "ready" and not one.is_outdated for one in found):
            return [one for one in found if not one.is_outdated]
        return found

    def best(self, usable: Sequence[Replica]) -> Sequence[Replica]:
        if len(usable) < 2:
            return usable
        ranks = [(one.is_outdated, self.is_skipped(one), _RANKS[one.state]) for one in usable]
        least = min(ranks)
        found = [one for one, rank in zip(usable, ranks) if rank == least]
        # Or requests that come together would wake all that sleep.
        return found if found[0].state == "ready" else found[:1]

    def is_skipped(self, replica: Replica) -> bool:
        return replica.skipped_until > self._clock()

    def skip(self, replica: Replica) -> None:
        replica.skipped_until = self._clock() + limits.SKIP_SECONDS

    def is_expected(self, replica: Replica) -> bool:
        """Whether it has said that it will be back."""
        return bool(replica.report.back_within) and self._clock() < replica.host.last_heard + replica.report.back_within


def summary(replicas: Sequence[Replica]) -> tuple[str, list[str], int | None]:
    """A name's state, and the features and the context that it has on every replica, as a client cannot choose."""
    features = [one for one in replicas[0].report.features if all(one in other.report.features for other in replicas)]
    context = min((one.report.context for one in replicas if one.report.context), default=None)
    return min((one.state for one in replicas), key=_RANKS.__getitem__), features, context


def back_at(replicas: Sequence[Replica]) -> float | None:
    """When the first loan ends that keeps one of them away, if that is known."""
    return min(
        filter(None, (lent_until(one.report.why or "") for one in replicas if one.state == "lent")), default=None
    )
