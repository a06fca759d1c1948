"""Reads state.json. What is lost or damaged there is rebuilt from our units."""

from __future__ import annotations

import json
from typing import Any, Mapping, NamedTuple

from ._paths import RECORD_PREFIX, STATE_FILE, unit_name
from ._shapes import fits
from ._unit_reading import record_in, record_of, settings

FORMAT = 1
Units = Mapping[str, Mapping[str, Any]]  # as the survey lists them

_SEAT = {
    "variant": str,
    "claims": {str: int},
    "context": int,
    "budget": int,
    "share": (float, int, None),
    "split": [int],
}
# A unit's settings do not show these, so it carries them in a comment. None depends on how the inventory is spelt.
_NOTED = {"revision": (str, None), "commit": (str, None), "installs": [str]}
_NOTED_ABOUT = {"variant": str, "version": str, "least_driver": int, "cache_tokens": (int, None), "nodes": {str: str}}
_ABOUT = {"started": bool, "names": [str], "listen": str, "url": (str, None), "keyed": bool, "argv": [str]}
_MODEL = {
    **_NOTED,
    "wish": str,
    "pins": {str: str},
    "port": (int, None),
    "seat": ({**_SEAT, "sizing": str}, None),
    "unit": str,
    "front": {str: str},
    "engine": str,
    "about": ({**_NOTED_ABOUT, **_ABOUT, "env": {str: str}}, {}),
}
_STATE = {
    "models": {str: _MODEL},
    "unproven": {str: (_MODEL, None)},
    "last_good": {str: [str]},
    "reserved": {str: str},
    "power_pins": {str: str},
    "rolled_back": {str: str},
}


class Loaded(NamedTuple):
    state: dict[str, Any]
    fault: str | None  # missing, damaged, or newer
    rebuilt: list[str]  # the models that only their units told of

    @property
    def complaint(self) -> str:
        return f"{STATE_FILE} is {'from a newer release of gpulab.llm' if self.fault == 'newer' else self.fault}"


def record_line(name: str, model: Mapping[str, Any]) -> str:
    noted = {"name": name, "seat": model["seat"] and {key: model["seat"][key] for key in _SEAT}}
    noted.update({key: model[key] for key in _NOTED})
    noted.update({key: model["about"][key] for key in (*_NOTED_ABOUT, "indices")})
    return RECORD_PREFIX + json.dumps(noted, separators=(",", ":"))


def load(text: str, units: Units, host: str) -> Loaded:
    state, fault = _parse(text)
    known = set(map(unit_name, state["models"]))
    strays = [unit for unit in units if unit.startswith("llm-") and units[unit]["ours"] and unit not in known]
    rebuilt = dict(filter(None, (_from_unit(unit, units, host) for unit in strays)))
    state["models"] = dict(sorted({**state["models"], **rebuilt}.items()))
    return Loaded(state, None if fault == "missing" and not rebuilt else fault, list(rebuilt))


def on_disk(state: Mapping[str, Any], units: Units, host: str) -> dict[str, dict[str, Any]]:
    """Each model as its unit is now. The state is ahead of that during a run, and after one that was cut short."""
    found = {}
    for name, model in state["models"].items():
        if not (unit := units.get(unit_name(name))) or not unit["ours"]:
            continue
        known = [m for m in (model, state["unproven"].get(name)) if m and m["about"] and _matches(m, unit, units)]
        found[name] = known[0] if known else (_from_unit(unit_name(name), units, host) or (name, model))[1]
    return found


def _matches(model: Mapping[str, Any], unit: Mapping[str, Any], units: Units) -> bool:
    fronts = all(name in units and units[name]["text"] == text for name, text in model["front"].items())
    return fronts and model["unit"] == unit["text"]


def _parse(text: str) -> tuple[dict[str, Any], str | None]:
    empty: dict[str, Any] = {key: {} for key in _STATE}
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        return empty, "damaged" if text else "missing"
    if fits(stored, {"format": int}) and stored["format"] > FORMAT:
        return empty, "newer"
    return (stored, None) if fits(stored, {"format": int, **_STATE}) else (empty, "damaged")


def _from_unit(unit: str, units: Units, host: str) -> tuple[str, dict[str, Any]] | None:
    if not (model := record_of(unit, units, host)):
        return None
    noted = record_in(model["unit"])
    if fits(noted, {"name": str, "seat": (_SEAT, None), "indices": {str: str}, **_NOTED, **_NOTED_ABOUT}):
        name = noted["name"]
        model.update({key: noted[key] for key in _NOTED}, seat=noted["seat"] and {**noted["seat"], "sizing": ""})
        model["about"].update({key: noted[key] for key in (*_NOTED_ABOUT, "indices")})
    else:
        name = "".join(settings(model["unit"], "Description")[:1]).partition(" ")[0]
    return name if unit_name(name) == unit else unit[len("llm-") : -len(".service")], model
