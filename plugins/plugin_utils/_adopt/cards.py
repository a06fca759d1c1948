"""The cards of a launch, as `gpus` or `gpu_count`."""

from __future__ import annotations

import re
from typing import Any

from .reading import Reading, plain
from .visible import visible_cards
from .words import whole_number


def card_keys(launch: Reading) -> dict[str, Any]:
    cards, count = visible_cards(launch.command, launch.notes), None
    if launch.engine == "vllm":
        cards = [] if launch.text("--device") == "cpu" else cards
        sizes = {o.name: o.values[0].text for o in launch.options if o.name.endswith("-parallel-size") and o.values}
        count = 1
        for name in ("tensor", "pipeline", "data"):
            size = sizes.get(f"--{name}-parallel-size", "")
            count *= min(whole_number(size) or 1, 1024)
        if list(sizes) == ["--tensor-parallel-size"] and len(cards or [""] * count) >= count:
            launch.take("--tensor-parallel-size")
        if cards and len(cards) > count and launch.size_is_known:
            launch.note(launch.line, "hazard", f"It is given {len(cards)} cards, and its flags use {count}.")
            cards = cards[:count]
    elif (devices := launch.text("--device")) is not None:
        numbers = list(map(int, re.findall(r"CUDA([0-9]{1,3})", devices)))
        if numbers or devices == "none":
            cards = [cards[n] if cards and n < len(cards) else str(n) for n in numbers]
        launch.note(launch.line, "hazard", "`--device` counts as CUDA does, and `gpus` as nvidia-smi does. Check it.")
    if launch.engine == "llama_cpp":
        cards = _in_our_order(launch, cards)
    if cards is None:
        return {"gpu_count": count if count != 1 else None}
    return {"gpus": list(map(plain, cards)) or "cpu"}


def _in_our_order(launch: Reading, cards: list[str] | None) -> list[str] | None:
    """Our units count cards in bus order, and llama.cpp's flags go by their place in the list."""
    given = {option.name: option for option in launch.options if option.values}
    if cards != [] and "--split-mode" in given and given["--split-mode"].values[0].text == "none":
        main = launch.text("--main-gpu") or "0"
        if not cards:
            launch.note(launch.line, "hazard", "Its one card was counted as CUDA does, fastest first. Check `gpus`.")
        return [cards[at] if cards and (at := whole_number(main)) is not None and at < len(cards) else main]
    if not cards or None in map(whole_number, cards) or cards == (ordered := sorted(cards, key=int)):
        return cards
    if (split := given.get("--tensor-split")) and len(parts := re.split("[,/]", split.values[0].text)) == len(cards):
        split.values[0] = split.values[0]._replace(text=",".join(parts[cards.index(card)] for card in ordered))
    launch.note(launch.line, "changed", "The cards, and a split, are put in bus order. Check flags that name one.")
    return ordered
