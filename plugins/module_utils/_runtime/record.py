"""What a model's last start took, kept in its unit's state folder."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from .._contract.records import StartRecord, read_start_record, write_start_record
from .cards import Obstacle, seen_cards
from .process import EngineProcess


def hung_with_p2p(cards: list[str]) -> bool:
    folder = os.environ.get("STATE_DIRECTORY")
    return bool(folder and read_start_record(Path(folder)).p2p_off == cards)


def write(record: StartRecord) -> None:
    if folder := os.environ.get("STATE_DIRECTORY"):
        with contextlib.suppress(OSError):  # a full disk stops no model
            write_start_record(Path(folder), record)


def memory_of(engine: EngineProcess, uuids: list[str]) -> dict[str, float | None]:
    try:
        cards = {card["uuid"]: card["processes"] for card in seen_cards()} if uuids else {}
    except Obstacle:
        return {}
    used = {uuid: sum(p["memory"] or 0 for p in cards.get(uuid, ()) if engine.owns(p["pid"])) for uuid in uuids}
    return {uuid: size for uuid, size in used.items() if size}
