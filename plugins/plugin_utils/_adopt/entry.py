"""One launch as an entry of `llm_models`."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from .._config.keys import KEYS_OF_A_MODEL
from . import places, variables
from .arguments import left_over
from .engines import ADOPTERS
from .model import read_model
from .reading import Reading, plain
from .search import FoundLaunch, LaunchFinder
from .visible import visible_cards
from .words import Line, Note


@dataclass
class Entry:
    line: Line
    keys: dict[str, Any]
    notes: list[Note]
    has_key: bool


def read_entry(found: FoundLaunch, search: LaunchFinder) -> Entry:
    launch = Reading(found, search)
    keys = _keys(launch)
    if "revision" in keys:
        keys["revision"] = str(keys["revision"])
    return Entry(launch.line, keys, launch.notes, launch.has_key)


def _keys(launch: Reading) -> dict[str, Any]:
    model, typed_model = read_model(launch)
    launch.drop_unknown()
    names = _served_names(launch, typed_model)
    label = launch.command.name or posixpath.basename((names[0] if names else model or "model").rstrip("/"))
    keys = {
        "name": re.sub(r"[^a-z0-9._]+", "-", label.lower().removesuffix(".gguf")).strip("-.")[:60] or "model",
        "model": model,
        "served_names": names,
        "engine": launch.engine,
        **{key: plain(text) for flag, key in launch.adopter.key_by_flag.items() if (text := launch.text(flag))},
        **_card_keys(launch),
    }
    keys |= launch.adopter.derived_keys(launch, keys)
    listen, port = places.address(
        launch.adopter, launch.text("--host"), launch.text("--port"), launch.command, launch.notes
    )
    keys |= {"listen": listen, "port": plain(port), "args": left_over(launch)}
    keys["env"] = variables.environment(launch.engine, launch.command, launch.notes)
    keys["state"] = "stopped" if launch.command.stopped else None
    if launch.command.idle_timeout is not None:
        keys |= {"state": "on_demand", "idle_timeout": launch.command.idle_timeout}
    idle: tuple[object, ...] = (None, [], {}, "auto", "-1", "127.0.0.1")
    return {key: keys[key] for key in KEYS_OF_A_MODEL if key == "model" or keys.get(key) not in idle}


def _served_names(launch: Reading, typed_model: str | None) -> list[str]:
    # Every engine's flag counts, as a command that was moved between engines may have kept the other's.
    given = [adopter.served_names(launch) for adopter in ADOPTERS.values()]
    names = [name for name in launch.command.served_names or next(filter(None, given), []) if name]
    return names or ([typed_model] if launch.adopter.answers_to_its_model and typed_model else [])


def _card_keys(launch: Reading) -> dict[str, Any]:
    cards = launch.adopter.cards(launch, visible_cards(launch.command, launch.notes))
    if cards.named is None:
        return {"gpu_count": cards.needed if cards.needed != 1 else None}
    return {"gpus": list(map(plain, cards.named)) or "cpu"}
