"""What runs where: the plan's figures beside what the host shows now."""

from __future__ import annotations

import os
import platform
from pathlib import Path
from typing import Any

from .._contract.paths import GATEWAY_UNIT, unit_name
from .._contract.shapes import fits
from .._contract.survey import CardFacts, GpuFacts
from .._contract.unit_files import note_in
from .._survey import cards, deployed, loans
from .._system import systemd
from .states import PROPERTIES, CardStates, ModelStatus, active_loans, model_status, service_state

_HOLDING = ("ready", "loading", "unresponsive")


def _working_cards(gpu: GpuFacts) -> list[str] | None:
    """None where that cannot be told. Behind a device filter, as in a job of Slurm, other cards look lost."""
    if gpu["driver"]["state"] != "ok" or not all(
        os.access(node, os.R_OK) for node in Path("/dev").glob("nvidia[0-9]*")
    ):
        return None
    return [card["uuid"] for card in gpu["cards"] if card["uuid"] and card["state"] != "lost"]


class Snapshot:
    def __init__(self, bindings: Any) -> None:
        (self.state, self.unreadable, _), self.units = deployed.state_and_units()
        self.services = {name: saved.info for name, saved in self.state.models.items() if saved.info}
        gateway = self.units.get(GATEWAY_UNIT)  # one that has left the group keeps its unit, disabled and stopped
        self.is_gateway = bool(gateway and gateway["ours"] and (gateway["enabled"] or gateway["state"] != "stopped"))
        self.gpu = cards.describe(bindings, with_power=False)
        self.lending = loans.describe(bindings)
        self.cards = CardStates(
            _working_cards(self.gpu), active_loans(), [*self.lending["loans"], *self.lending["in_use"]]
        )
        watched = [*map(unit_name, self.services), *([GATEWAY_UNIT] if self.is_gateway else [])]
        self.shown = systemd.show(watched if systemd.is_init() else [], *PROPERTIES)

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
            "state": service_state(unit["state"], is_wanted=True),
            "restarts": int(self.shown.get(GATEWAY_UNIT, {}).get("NRestarts") or 0),
            "url": noted["url"] if fits(noted, {"url": str}) else None,
        }

    def _card(self, card: CardFacts) -> dict[str, Any]:
        total, free = card["memory"]["total"], card["memory"]["free"]
        usable = total and total - (card["memory"]["reserved"] or 0)
        started = [name for name, info in self.services.items() if info.started]
        holding = [name for name in started if self._holds(name)]
        planned = sum(self.claims(name).get(card["uuid"] or "") or 0 for name in holding)
        memory = {"total": usable, "planned": planned, "used": None if free is None or not usable else usable - free}
        return {
            "index": card["index"],
            "uuid": card["uuid"],
            "name": card["name"],
            "state": card["state"] if self.gpu["driver"]["state"] == "ok" else "unknown",
            "memory": memory,
            "loan": self.lending["loans"].get(card["uuid"] or ""),
        }

    def _holds(self, name: str) -> bool:
        state = self.status_of(name).state
        return state in _HOLDING if self.services[name].on_demand else state != "lent"

    def claims(self, name: str) -> dict[str, int | None]:
        """By the cards of its unit, since no memory is planned for a stopped model."""
        return {uuid: self.state.models[name].claims.get(uuid) for uuid in self.services[name].cards}

    def status_of(self, name: str) -> ModelStatus:
        return model_status(name, self.services[name], self.units, self.shown.get(unit_name(name), {}), self.cards)

    def is_well(self, name: str) -> bool:
        state = self.status_of(name).state
        return state in ("ready", "stopped", "asleep", "lent") or (state == "loading" and self.services[name].on_demand)

    def _model(self, name: str) -> dict[str, Any]:
        info, unit, status = self.services[name], unit_name(name), self.status_of(name)
        record, shown = deployed.start_record(unit), self.shown.get(unit, {})
        used = {
            card["uuid"]: sum(process["memory"] or 0 for process in card["processes"] if process["unit"] == unit)
            for card in self.gpu["cards"]
        }
        return {
            "name": name,
            "state": status.state,
            "on_demand": info.on_demand,
            "status": shown.get("StatusText", ""),
            "restarts": status.restarts,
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
