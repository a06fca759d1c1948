"""What a host remembers: what was resolved or derived once, and stays until the user edits it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from typing import Mapping


@dataclass(frozen=True)
class Tuning:
    """What the plan has chosen for a model beside its context, where the user left it open."""

    slots: int = 0
    experts_in_ram: int = 0  # those of so many first layers
    speculates: bool = False


@dataclass(frozen=True)
class SavedPlacement:
    sizing: str  # digest of all that decides how much memory the model takes; empty if rebuilt from a unit
    variant: str
    claims: dict[str, int]  # by UUID, in PCI order
    context: int
    budget: int
    share: float | None
    split: list[int]
    tuning: Tuning = Tuning()
    is_tight: bool = False  # the estimate said no, by less than its own error


@dataclass(frozen=True)
class ServiceInfo:
    """What a model's unit does, for `gpulab`, the gateway and rollbacks."""

    started: bool  # or on demand
    variant: str
    version: str
    least_driver: int
    names: list[str]
    listen: str
    url: str | None  # None for a worker of a model that spans hosts
    keyed: bool
    cache_tokens: int | None
    nodes: dict[str, str]  # addresses by host
    argv: list[str]
    env: dict[str, str]
    cards: list[str]
    index_by_uuid: dict[str, str] | None  # as they were when the model came to them
    user: str
    weights: list[str]  # what the engine loads, and then the files that go with it
    weights_checked: bool
    allow_from: list[str] | None  # besides localhost; None for all
    process: str  # digest of the settings that a running process depends on
    engine_port: int | None = None  # only an on-demand model's engine has one of its own
    concurrency: int | None = None
    speed: list[int] | None = None  # the plan's range of tokens a second
    is_published: bool = False  # it listens on loopback, and other hosts' gateways serve it all the same

    @property
    def is_private(self) -> bool:
        return ip_address(self.listen).is_loopback and not self.is_published

    @property
    def on_demand(self) -> bool:
        return self.engine_port is not None


@dataclass(frozen=True)
class SavedModel:
    spec: str = ""  # digest
    uuid_by_index: dict[str, str] = field(default_factory=dict)
    revision: str | None = None  # as REPO@REVISION
    commit: str | None = None
    port: int | None = None
    placement: SavedPlacement | None = None
    unit: str = ""  # its text
    proxy_units: dict[str, str] = field(default_factory=dict)  # the texts of those that take its clients
    engine: str = ""
    installs: list[str] = field(default_factory=list)  # the engine's folder, and then all else that it takes
    info: ServiceInfo | None = None
    companion_commits: dict[str, str] = field(default_factory=dict)  # of its adapters and draft, by hub id
    quantization: str | None = None  # that `:auto` chose

    @property
    def is_rebuilt(self) -> bool:
        """From a unit, which does not tell what the inventory said."""
        return bool(self.unit and not self.spec)

    @property
    def started(self) -> bool:
        return bool(self.info and self.info.started)

    @property
    def on_demand(self) -> bool:
        return bool(self.info and self.info.on_demand)

    @property
    def claims(self) -> dict[str, int]:
        return self.placement.claims if self.placement else {}

    def wanted(self, state: str) -> SavedModel:
        return replace(self, info=replace(self.info, started=state != "stopped")) if self.info else self


@dataclass(frozen=True)
class Assigned:
    hosts: list[str]
    version: int  # where the hosts' records of a model differ, the highest holds


@dataclass(frozen=True)
class Assignment:
    """Of `llm_lab_models`, over the whole lab."""

    hosts: list[str]  # those whose state has been seen
    models: Mapping[str, Assigned]


@dataclass(frozen=True)
class State:
    models: Mapping[str, SavedModel] = field(default_factory=dict)
    reserved_by_index: dict[str, str] = field(default_factory=dict)
    last_good: dict[str, list[str]] = field(default_factory=dict)  # folders by engine
    power_by_index: dict[str, str] = field(default_factory=dict)
    # For each model whose unit has not answered yet, the last one that did.
    pending: Mapping[str, SavedModel | None] = field(default_factory=dict)
    rolled_back: dict[str, str] = field(default_factory=dict)  # by model, why the last run did that
    lab: Assignment | None = None
    host: str | None = None  # its name in the inventory of the last run
    gateways: list[str] = field(default_factory=list)  # of that inventory
    own_keys: list[str] | None = None  # the models in its `llm_api_keys`; None if lost, or from before 0.3.0
