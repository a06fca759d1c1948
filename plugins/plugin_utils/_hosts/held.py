"""The state file: what was resolved or derived once, and stays until the user edits it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from typing import Any

from ...module_utils._state import FORMAT, load


@dataclass(frozen=True)
class HeldSeat:
    sizing: str  # digest of all that decides how much memory the model takes
    variant: str
    claims: dict[str, int]  # by UUID, in PCI order
    context: int
    budget: int
    share: float | None
    split: list[int]


@dataclass(frozen=True)
class Held:
    wish: str = ""  # digest
    pins: dict[str, str] = field(default_factory=dict)  # UUID by index
    revision: str | None = None  # as REPO@REVISION
    commit: str | None = None
    port: int | None = None
    seat: HeldSeat | None = None
    unit: str = ""  # its text
    front: dict[str, str] = field(default_factory=dict)  # the texts of the units that take a head's clients
    engine: str = ""
    installs: list[str] = field(default_factory=list)  # the engine's folder, and then all else that it takes
    about: dict[str, Any] = field(default_factory=dict)  # for `gpulab` on the host, and for the gateway

    @property
    def is_rebuilt(self) -> bool:
        """From a unit, which does not tell what the inventory said."""
        return bool(self.unit and not self.wish)

    def wanted(self, state: str) -> Held:
        return replace(self, about={**self.about, "started": state == "started"}) if self.about else self


@dataclass(frozen=True)
class State:
    models: Mapping[str, Held] = field(default_factory=dict)
    reserved: dict[str, str] = field(default_factory=dict)  # UUID by index
    last_good: dict[str, list[str]] = field(default_factory=dict)  # folders by engine
    power_pins: dict[str, str] = field(default_factory=dict)  # UUID by index
    unproven: Mapping[str, Held | None] = field(default_factory=dict)  # see _changes/settling.py
    rolled_back: dict[str, str] = field(default_factory=dict)  # by model, why the last run did that

    def text(self) -> str:
        stored = {key: dict(sorted(part.items())) for key, part in asdict(self).items()}
        return json.dumps({"format": FORMAT, **stored}, indent=1) + "\n"


def read_held(stored: Mapping[str, Any]) -> Held:
    seat = stored["seat"] and HeldSeat(**{key.name: stored["seat"][key.name] for key in fields(HeldSeat)})
    return Held(**{**{key.name: stored[key.name] for key in fields(Held)}, "seat": seat})


def state_of(stored: Mapping[str, Any]) -> State:
    return State(
        models={name: read_held(held) for name, held in stored["models"].items()},
        unproven={name: held and read_held(held) for name, held in stored["unproven"].items()},
        **{key: dict(stored[key]) for key in ("reserved", "last_good", "power_pins", "rolled_back")},
    )


def read_state(text: str) -> State:
    return state_of(load(text, {}, "").state)


def digest(*values: object) -> str:
    """Fields at their default are left out, so that a release which adds one changes no digest."""

    def plain(value: Any) -> Any:
        if is_dataclass(value):
            return {f.name: getattr(value, f.name) for f in fields(value) if getattr(value, f.name) != f.default}
        return sorted(value)

    return hashlib.sha256(json.dumps(values, default=plain, sort_keys=True).encode()).hexdigest()[:12]
