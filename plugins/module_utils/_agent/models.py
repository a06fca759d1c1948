"""A model as the agent knows it, and what the agent needs to know of its host."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from .._relay.addresses import is_among
from .._relay.messages import HostReport, ModelReport
from .sockets import Address


@dataclass(frozen=True)
class ServedModel:
    report: ModelReport
    address: Address  # at which its unit takes requests
    engine_address: Address  # the same, unless it is on demand
    listener: int | None  # the inode of its unit's socket there, while the unit is up
    key: str | None = field(default=None, repr=False)
    scheme: str = "http"
    path_prefix: str = ""
    is_private: bool = False  # it is only for a gateway on this host
    allow_from: tuple[str, ...] | None = None  # None for all

    def admits(self, gateway: str) -> bool:
        """As its own port would, so that relaying opens nothing that was shut."""
        return is_among(gateway, () if self.is_private else self.allow_from)


class HostReader(Protocol):
    def mark(self) -> object:
        """Cheap to get. It differs from the last when the models may have changed."""

    def models(self) -> list[ServedModel]: ...

    def cpu_seconds(self, model: str) -> float | None:
        """That its unit has used."""

    async def describe(self) -> HostReport: ...
