"""What runs where: the plan's figures beside what the host shows now."""

from __future__ import annotations

import platform
from pathlib import Path
from typing import Any

from .. import _state, _systemd
from .._files import read_text
from .._paths import GATEWAY_UNIT, STATE_FILE, unit_name
from .._shapes import fits
from .._survey import cards, deployed
from .._unit_reading import cards_in, record_in

_PROPERTIES = ("StatusText", "NRestarts", "ActiveState", "SubState", "InvocationID")
_WORDS = {"running": "ready", "starting": "loading"}


class Snapshot:
    def __init__(self, bindings: Any) -> None:
        self.units = deployed.units()
        self.loaded = _state.load(read_text(Path(STATE_FILE)), self.units, platform.node())
        self.state = self.loaded.state
        self.held: dict[str, dict[str, Any]] = {
            name: held for name, held in self.state["models"].items() if held["about"]
        }
        self.is_gateway = GATEWAY_UNIT in self.units and self.units[GATEWAY_UNIT]["ours"]
        self.gpu = cards.describe(bindings, with_power=False)
        watched = [*map(unit_name, self.held), *[GATEWAY_UNIT] * self.is_gateway]
        self.shown = _systemd.show(watched if _systemd.is_init() else [], *_PROPERTIES)

    def report(self) -> dict[str, Any]:
        driver = self.gpu["driver"]
        return {
            "format": 1,
            "host": platform.node(),
            "driver": {key: driver[key] for key in ("state", "version")},
            "cards": [self._card(card) for card in self.gpu["cards"]],
            "models": [self._model(name, held) for name, held in self.held.items()],
            "gateway": self.gateway(),
        }

    def gateway(self) -> dict[str, Any] | None:
        if not self.is_gateway:
            return None
        unit, noted = self.units[GATEWAY_UNIT], record_in(self.units[GATEWAY_UNIT]["text"])
        return {
            "state": "down" if unit["state"] == "stopped" else _WORDS.get(unit["state"], unit["state"]),
            "restarts": int(self.shown.get(GATEWAY_UNIT, {}).get("NRestarts") or 0),
            "url": noted["url"] if fits(noted, {"url": str}) else None,
        }

    def _card(self, card: dict[str, Any]) -> dict[str, Any]:
        total, reserved, free = (card["memory"][key] for key in ("total", "reserved", "free"))
        usable = total and total - (reserved or 0)
        planned = sum(self.claims(name).get(card["uuid"]) or 0 for name in self.held if self.is_wanted(name))
        memory = {"total": usable, "planned": planned, "used": None if free is None or not usable else usable - free}
        return {**{key: card[key] for key in ("index", "uuid", "name", "state")}, "memory": memory}

    def claims(self, name: str) -> dict[str, int | None]:
        """By the cards of its unit, since no memory is planned for a stopped model."""
        seat = self.held[name]["seat"]
        return {uuid: seat["claims"].get(uuid) if seat else None for uuid in cards_in(self.held[name]["unit"])}

    def is_wanted(self, name: str) -> bool:
        return bool(self.held[name]["about"]["started"])

    def state_of(self, name: str) -> str:
        state = self.units.get(unit_name(name), {"state": "stopped"})["state"]
        return "down" if state == "stopped" and self.is_wanted(name) else _WORDS.get(state, state)

    def _model(self, name: str, held: dict[str, Any]) -> dict[str, Any]:
        about, unit = held["about"], unit_name(name)
        record, shown = deployed.start_record(unit), self.shown.get(unit, {})
        at_start = record["memory"] if isinstance(record.get("memory"), dict) else {}
        used: dict[str, int] = {}
        for card in self.gpu["cards"]:
            if size := sum(process["memory"] or 0 for process in card["processes"] if process["unit"] == unit):
                used[card["uuid"]] = size
        return {
            "name": name,
            "state": self.state_of(name),
            "status": shown.get("StatusText", ""),
            "restarts": int(shown.get("NRestarts") or 0),
            "engine": held["engine"],
            **{key: about[key] for key in ("variant", "version", "url")},
            "gpus": [
                {"uuid": uuid, "planned": size, "at_start": _number(at_start.get(uuid)), "used": used.get(uuid)}
                for uuid, size in self.claims(name).items()
            ],
            "cache_tokens": {"planned": about["cache_tokens"], "measured": _number(record.get("cache_tokens"))},
            **{key: _number(record.get(key)) for key in ("ready_seconds", "tokens_per_second")},
        }


def _number(value: object) -> float | None:
    """The unit wrote it, and an engine may be anything."""
    return value if isinstance(value, (int, float)) and 0 <= value < 2**62 else None
