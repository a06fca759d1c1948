"""What an agent tells a gateway. The two may be of different releases, so a new field has a default."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

MODELS_ROUTE, HOST_ROUTE = "/models", "/host"
# A request to relay names its model's entry in the inventory, and the name that the client has asked for.
MODEL_HEADER, NAME_HEADER = "X-Gpulab-Model", "X-Gpulab-Name"


class ModelReport(Struct, frozen=True):
    name: str
    names: tuple[str, ...]  # none for a model that is not for this gateway
    state: str
    why: str | None = None
    restarts: int = 0
    engine: str = ""
    task: str | None = None
    context: int | None = None
    features: tuple[str, ...] = ()
    on_demand: bool = False
    weights: str | None = None  # the same on each host that has them, and None while a run is changing the model
    takes_requests: bool = False
    back_within: float = 0  # seconds for which requests should wait for it, even if the host falls silent
    places: int | None = None  # how many requests it runs at once
    is_faulty: bool = False  # by its state, or since it loads after a failure
    is_changing: bool = False  # a run is at work on it


class ModelsReport(Struct):
    version: str  # a gateway sends it back as `after`, and is answered when there is another
    models: list[ModelReport] | None  # None if they are as the gateway knows them


class HostReport(Struct):
    driver: dict[str, Any] | None = None
    cards: list[dict[str, Any]] = []
    problems: list[dict[str, str]] = []
    conditions: dict[str, str | None] = {}  # the fault of its driver, and of each card and disk, or None
    working: list[str] | None = None  # the cards that answer, if that is known
    in_use: list[str] = []  # and those that people have
