"""Where and how a model is started, once it has its cards."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._install.jobs import Install

_FIRST_PORT = 29500  # with a thousand threes, these end below the ports that Linux hands out


@dataclass(frozen=True)
class Node:
    """One host's part in a model that spans several."""

    rank: int
    addresses: tuple[str, ...]  # by rank
    interface: str
    master_port: int  # the launchers have the next one, and the head's engine the one after

    @property
    def link_port(self) -> int:
        return self.master_port + 1

    @property
    def engine_port(self) -> int:
        return self.master_port + 2


def master_port(model: str) -> int:
    """From the name, so that all hosts agree without asking each other."""
    return _FIRST_PORT + 3 * (zlib.crc32(model.encode()) % 1000)


@dataclass(frozen=True)
class OnDemand:
    nginx: str  # the program that takes the model's clients
    engine_port: int


@dataclass(frozen=True)
class Launch:
    """All that is decided about a model besides its placement."""

    install: Install
    weights: str
    address: str
    port: int
    has_key: bool
    without_p2p: bool
    runtime: str
    timeout: int  # seconds to load and answer
    node: Node | None = None
    companions: Mapping[str, str] = field(default_factory=dict)  # the path that the engine loads, by the user's text
    on_demand: OnDemand | None = None
    projector: str | None = None  # the file for images that comes with the weights, or is converted from them
    parsers: str | None = None  # the file with the flags that the installed engine has chosen
    has_nvlink: bool = False  # between all its cards

    def of_the_engine(self) -> Launch:
        """Behind a proxy, it listens elsewhere than the model does."""
        return replace(self, address="127.0.0.1", port=self.on_demand.engine_port) if self.on_demand else self

    @property
    def program(self) -> str:
        return self.install.program

    @property
    def loopback(self) -> str:
        """Where the host itself reaches the model."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.address, self.address)
