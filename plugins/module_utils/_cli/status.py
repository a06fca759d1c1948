"""What runs where: the plan's figures beside what the host shows now."""

from __future__ import annotations

import platform
from typing import Any, Mapping

from .. import _systemd
from .._contract.events import ASLEEP, SERVING, UNLOADING
from .._contract.paths import GATEWAY_UNIT, socket_name, unit_name
from .._contract.shapes import fits
from .._contract.state import ServiceInfo
from .._contract.survey import CardFacts, UnitFacts
from .._contract.unit_files import note_in
from .._survey import cards, deployed

_PROPERTIES = ("StatusText", "NRestarts", "ActiveState", "SubState")
_WORDS = {"running": "ready", "starting": "loading"}
_HOLDING = ("ready", "loading")


def model_state(name: str, info: ServiceInfo, units: Mapping[str, UnitFacts], shown: Mapping[str, str]) -> str:
    """`shown` is what systemd says of its unit."""
    unit = unit_name(name)
    if not (info.on_demand and info.started):
        state = units[unit]["state"] if unit in units else "stopped"
        return "down" if state == "stopped" and info.started else _WORDS.get(state, state)
    listener = units.get(socket_name(unit))
    if not listener or unit not in units or listener["state"] != "running":
        return "failed" if listener and listener["state"] == "failed" else "down"
    status = shown.get("StatusText", "") if shown.get("ActiveState") in ("active", "deactivating") else ""
    if status.startswith(SERVING):
        return "ready"
    if units[unit]["load_failed"]:
        return "failed"
    return "asleep" if not status or status.startswith((ASLEEP, UNLOADING)) else "loading"


class Snapshot:
    def __init__(self, bindings: Any) -> None:
        (self.state, self.unreadable, _), self.units = deployed.state_and_units()
        self.services = {name: saved.info for name, saved in self.state.models.items() if saved.info}
        gateway = self.units.get(GATEWAY_UNIT)  # one that has left the group keeps its unit, disabled and stopped
        self.is_gateway = bool(gateway and gateway["ours"] and (gateway["enabled"] or gateway["state"] != "stopped"))
        self.gpu = cards.describe(bindings, with_power=False)
        watched = [*map(unit_name, self.services), *[GATEWAY_UNIT] * self.is_gateway]
        self.shown = _systemd.show(watched if _systemd.is_init() else [], *_PROPERTIES)

    def report(self) -> dict[str, Any]:
        driver = self.gpu["driver"]
        return {
            "format": 1,
            "host": platform.node(),
            "driver": {"state": driver["state"], "version": driver["version"]},
            "cards": [self._card(card) for card in self.gpu["cards"]],
            "models": list(map(self._model, self.services)),
            "gateway": self.gateway(),
        }

    def gateway(self) -> dict[str, Any] | None:
        if not self.is_gateway:
            return None
        unit, noted = self.units[GATEWAY_UNIT], note_in(self.units[GATEWAY_UNIT]["text"])
        return {
            "state": "down" if unit["state"] == "stopped" else _WORDS.get(unit["state"], unit["state"]),
            "restarts": int(self.shown.get(GATEWAY_UNIT, {}).get("NRestarts") or 0),
            "url": noted["url"] if fits(noted, {"url": str}) else None,
        }

    def _card(self, card: CardFacts) -> dict[str, Any]:
        total, free = card["memory"]["total"], card["memory"]["free"]
        usable = total and total - (card["memory"]["reserved"] or 0)
        started = [name for name, info in self.services.items() if info.started]
        holding = [name for name in started if not self.services[name].on_demand or self.state_of(name) in _HOLDING]
        planned = sum(self.claims(name).get(card["uuid"] or "") or 0 for name in holding)
        memory = {"total": usable, "planned": planned, "used": None if free is None or not usable else usable - free}
        return {
            "index": card["index"],
            "uuid": card["uuid"],
            "name": card["name"],
            "state": card["state"],
            "memory": memory,
        }

    def claims(self, name: str) -> dict[str, int | None]:
        """By the cards of its unit, since no memory is planned for a stopped model."""
        return {uuid: self.state.models[name].claims.get(uuid) for uuid in self.services[name].cards}

    def state_of(self, name: str) -> str:
        return model_state(name, self.services[name], self.units, self.shown.get(unit_name(name), {}))

    def is_well(self, name: str) -> bool:
        state = self.state_of(name)
        return state in ("ready", "stopped", "asleep") or (state == "loading" and self.services[name].on_demand)

    def _model(self, name: str) -> dict[str, Any]:
        info, unit = self.services[name], unit_name(name)
        record, shown = deployed.start_record(unit), self.shown.get(unit, {})
        used = {
            card["uuid"]: sum(process["memory"] or 0 for process in card["processes"] if process["unit"] == unit)
            for card in self.gpu["cards"]
        }
        return {
            "name": name,
            "state": self.state_of(name),
            "on_demand": info.on_demand,
            "status": shown.get("StatusText", ""),
            "restarts": int(shown.get("NRestarts") or 0),
            "engine": self.state.models[name].engine,
            "variant": info.variant,
            "version": info.version,
            "url": info.url,
            "features": deployed.features(self.units.get(unit)),
            "gpus": [
                {"uuid": uuid, "planned": size, "at_start": record.memory.get(uuid), "used": used.get(uuid) or None}
                for uuid, size in self.claims(name).items()
            ],
            "cache_tokens": {"planned": info.cache_tokens, "measured": record.cache_tokens},
            "ready_seconds": record.ready_seconds,
            "tokens_per_second": record.tokens_per_second,
        }
