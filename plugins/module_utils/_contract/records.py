"""The small stored files: records of starts and loads, a finished job's marker, and the cards that were seen."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, NamedTuple

from .._system.files import read_json, write_whole
from .digest import digest
from .paths import KNOWN_CARDS, LOAD_RECORD, START_RECORD
from .shapes import fits

# Written last into the folder of an install or of weights. A folder without it is unfinished.
MARKER = "gpulab.json"
FEATURES = ("tools", "reasoning", "images", "audio")


@dataclass(frozen=True)
class StartRecord:
    p2p_off: list[str] | None = None  # the cards on which peer-to-peer transfers had to be turned off
    ready_seconds: float | None = None
    memory: dict[str, float | None] = field(default_factory=dict)  # by UUID
    cache_tokens: float | None = None
    tokens_per_second: float | None = None
    features: list[str] | None = None
    features_for: str | None = None  # by `features_mark`
    lost_answers: str | None = None  # the weights and engine with which the reasoning parser had to be left out


def features_mark(promised: list[str], parsers: str | None, fallback: str | None) -> str:
    """Of the launcher's options that decide the features, so that a record does not speak for an edited unit."""
    return digest(promised, parsers, fallback)


def write_start_record(folder: Path, record: StartRecord) -> None:
    stored = {
        "format": 1,
        "time": int(time.time()),
        "p2p_off": record.p2p_off,
        "ready_seconds": record.ready_seconds,
        "memory": record.memory,
        "cache_tokens": record.cache_tokens,
        "tokens_per_second": record.tokens_per_second,
        "features": record.features,
        "features_for": record.features_for,
        "lost_answers": record.lost_answers,
    }
    write_whole(folder / START_RECORD, json.dumps(stored))


def read_start_record(folder: Path) -> StartRecord:
    """The unit wrote it, and an engine may be anything."""
    stored = read_json(folder / START_RECORD, limit=2**16)
    memory = stored["memory"] if isinstance(stored.get("memory"), dict) else {}
    return StartRecord(
        p2p_off=stored["p2p_off"] if fits(stored.get("p2p_off"), [str]) else None,
        ready_seconds=_number(stored.get("ready_seconds")),
        memory={uuid: _number(size) for uuid, size in memory.items()},
        cache_tokens=_number(stored.get("cache_tokens")),
        tokens_per_second=_number(stored.get("tokens_per_second")),
        features=[one for one in FEATURES if one in stored["features"]] if fits(stored, {"features": [str]}) else None,
        features_for=stored["features_for"] if fits(stored, {"features_for": str}) else None,
        lost_answers=stored["lost_answers"] if fits(stored, {"lost_answers": str}) else None,
    )


def write_parser_flags(path: Path, flags: Mapping[str, list[str]]) -> None:
    """By feature, those that the installed engine has chosen."""
    write_whole(path, json.dumps({"format": 1, "flags": flags}))


def read_parser_flags(path: Path) -> dict[str, list[str]]:
    stored = read_json(path, limit=2**16)
    return dict(stored["flags"]) if fits(stored, {"flags": {str: [str]}}) else {}


@dataclass
class LoadRecord:
    """An on-demand model's totals."""

    answered: bool = False  # the last time that it was asked for a first answer
    loads: float = 0
    load_seconds: float = 0
    evictions: float = 0
    eviction_seconds: float = 0
    failures: float = 0


def write_load_record(folder: Path, record: LoadRecord) -> None:
    stored = {
        "format": 1,
        "answered": record.answered,
        "loads": record.loads,
        "load_seconds": round(record.load_seconds, 3),
        "evictions": record.evictions,
        "eviction_seconds": round(record.eviction_seconds, 3),
        "failures": record.failures,
    }
    write_whole(folder / LOAD_RECORD, json.dumps(stored))


def read_load_record(folder: Path) -> LoadRecord:
    stored = read_json(folder / LOAD_RECORD, limit=2**16)
    return LoadRecord(
        answered=stored.get("answered") is True,
        loads=_number(stored.get("loads")) or 0,
        load_seconds=_number(stored.get("load_seconds")) or 0,
        evictions=_number(stored.get("evictions")) or 0,
        eviction_seconds=_number(stored.get("eviction_seconds")) or 0,
        failures=_number(stored.get("failures")) or 0,
    )


def _number(value: object) -> float | None:
    return value if isinstance(value, (int, float)) and 0 <= value < 2**62 else None


class Marker(NamedTuple):
    files: list[str]


def mark_finished(folder: Path, title: str, files: list[str]) -> None:
    write_whole(folder / MARKER, json.dumps({"format": 1, "title": title, "files": files}))


def finished_work(folder: Path) -> Marker | None:
    """The folder's marker, if it and all the files that it lists are there."""
    files = read_json(folder / MARKER).get("files")
    is_whole = fits(files, [str]) and all(os.path.exists(folder / name) for name in files or ())
    return Marker(files or []) if is_whole else None


@dataclass(frozen=True)
class KnownCard:
    name: str | None
    pci_address: str | None


def read_known_cards() -> dict[str, KnownCard]:
    """By UUID, for messages about a card that is gone."""
    stored = read_json(Path(KNOWN_CARDS))
    if not fits(stored, {"cards": {str: {"name": (str, None), "pci_address": (str, None)}}}):
        return {}
    return {uuid: KnownCard(card["name"], card["pci_address"]) for uuid, card in stored["cards"].items()}


def add_known_cards(cards: Mapping[str, KnownCard]) -> None:
    known = read_known_cards()
    if (now := {**known, **cards}) != known:
        stored = {uuid: {"name": card.name, "pci_address": card.pci_address} for uuid, card in now.items()}
        write_whole(Path(KNOWN_CARDS), json.dumps({"format": 1, "cards": stored}, indent=1))
