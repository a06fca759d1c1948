"""What a model's starts took, kept in its unit's state folder."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from .._contract.records import (
    LoadRecord,
    StartRecord,
    read_load_record,
    read_start_record,
    write_load_record,
    write_start_record,
)
from .cards import Obstacle, seen_cards
from .process import EngineProcess


def hung_with_p2p(cards: list[str]) -> bool:
    folder = os.environ.get("STATE_DIRECTORY")
    return bool(folder and read_start_record(Path(folder)).p2p_off == cards)


def lost_answers(mark: str) -> bool:
    folder = os.environ.get("STATE_DIRECTORY")
    return bool(folder and read_start_record(Path(folder)).lost_answers == mark)


def write(record: StartRecord) -> None:
    """A load on request asks for no first answer, so the last speed stands."""
    if folder := os.environ.get("STATE_DIRECTORY"):
        speed = record.tokens_per_second or read_start_record(Path(folder)).tokens_per_second
        with contextlib.suppress(OSError):  # a full disk stops no model
            write_start_record(Path(folder), replace(record, tokens_per_second=speed))


def read_totals() -> LoadRecord:
    return read_load_record(Path(os.environ["STATE_DIRECTORY"]))


def write_totals(totals: LoadRecord) -> None:
    with contextlib.suppress(OSError):
        write_load_record(Path(os.environ["STATE_DIRECTORY"]), totals)


def memory_of(engine: EngineProcess, uuids: list[str]) -> dict[str, float | None]:
    try:
        cards = {card["uuid"]: card["processes"] for card in seen_cards()} if uuids else {}
    except Obstacle:
        return {}
    used = {uuid: sum(p["memory"] or 0 for p in cards.get(uuid, ()) if engine.owns(p["pid"])) for uuid in uuids}
    return {uuid: size for uuid, size in used.items() if size}
