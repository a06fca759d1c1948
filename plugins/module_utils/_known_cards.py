"""cards.json: the name and slot of each card that was ever seen, for messages about one that is gone."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ._files import read_json, write_whole
from ._paths import KNOWN_CARDS
from ._shapes import fits


def read() -> dict[str, dict[str, Any]]:
    cards = read_json(Path(KNOWN_CARDS)).get("cards")
    return dict(cards or {}) if fits(cards, {str: {"name": (str, None), "pci_address": (str, None)}}) else {}


def add(cards: list[dict[str, Any]]) -> None:
    known = read()
    now = {**known, **{card["uuid"]: {key: card[key] for key in ("name", "pci_address")} for card in cards}}
    if now != known:
        write_whole(Path(KNOWN_CARDS), json.dumps({"format": 1, "cards": now}, indent=1))
