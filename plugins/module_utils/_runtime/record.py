"""What a model's last start took, kept in its unit's state folder."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from .._files import read_json, write_whole
from .._paths import START_RECORD
from .cards import Obstacle, seen_cards
from .engine import Engine
from .probe import Probe


def _path() -> Path | None:
    folder = os.environ.get("STATE_DIRECTORY")
    return Path(folder, START_RECORD) if folder else None


def hung_with_p2p(cards: list[str]) -> bool:
    path = _path()
    return bool(path and read_json(path).get("p2p_off") == cards)


def write(cards: list[str], engine: Engine, probe: Probe, *, seconds: float, p2p_off: bool) -> None:
    if path := _path():
        record = {
            "format": 1,
            "time": int(time.time()),
            "p2p_off": cards if p2p_off else None,
            "ready_seconds": round(seconds, 1),
            "memory": _memory(cards, engine),
            "cache_tokens": _cache_tokens(probe),
            "tokens_per_second": probe.tokens_per_second,
        }
        with contextlib.suppress(OSError):  # a full disk stops no model
            write_whole(path, json.dumps(record))


def _memory(uuids: list[str], engine: Engine) -> dict[str, int]:
    try:
        cards = [card for card in seen_cards() if card["uuid"] in uuids] if uuids else []
    except Obstacle:
        return {}
    held = {c["uuid"]: sum(p["memory"] or 0 for p in c["processes"] if engine.owns(p["pid"])) for c in cards}
    return {uuid: size for uuid, size in held.items() if size}


def _cache_tokens(probe: Probe) -> int | None:
    if info := re.search(r"^vllm:cache_config_info\{(.*)\}", probe.get("/metrics", 5) or "", re.MULTILINE):
        labels = {name: int(value) for name, value in re.findall(r'(\w+)="(\d+)"', info[1])}
        return (
            labels.get("kv_cache_size_tokens") or labels.get("num_gpu_blocks", 0) * labels.get("block_size", 0) or None
        )
    try:
        props: Any = json.loads(probe.get("/props", 5) or "")
        return int(props["default_generation_settings"]["n_ctx"] * props["total_slots"])
    except (ValueError, LookupError, TypeError):
        return None
