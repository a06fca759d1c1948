"""The ways to name cards."""

from __future__ import annotations

import re

from .._types.parsers import kind_of
from .._types.problems import BadInput
from .._types.secrecy import shown
from .._types.spec import CARD_LIMIT, CardChoice, Selector

_UUID = re.compile(r"(?:gpu-)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.0)?")


def parse_selectors(key: str, value: object) -> tuple[Selector, ...]:
    if type(value) is int and 0 <= value <= CARD_LIMIT:
        count = f", or `gpu_count: {value}` for that many cards" if key == "gpus" and value else ""
        raise BadInput(f"`{key}: {value}` could be an index or a count. Write `{key}: [{value}]` for that card{count}.")
    items: list[object] = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            spaced = re.fullmatch(r"\d{1,2}( +\d{1,2})+", item.strip())
            items += [part for part in item.strip(" []").split(None if spaced else ",") if part.strip()]
        else:
            items.append(item)
    return tuple(_selector(key, item) for item in items)


def parse_choice(key: str, value: object) -> CardChoice:
    word = str(value[0] if isinstance(value, list) and len(value) == 1 else value).strip().lower()
    if value not in (None, [None]) and word in ("cpu", "none"):
        return CardChoice("cpu")
    if word == "auto":
        return CardChoice()
    if word == "all":
        raise BadInput(f"`{key}: all` is not a card. List the cards, or take `{key}` out and set `gpu_count`.")
    selectors = () if value is None else parse_selectors(key, value)
    if not selectors:
        raise BadInput(f"`{key}` is empty. Name cards, write `{key}: cpu`, or take the key out to let the plan choose.")
    names = [selector for selector in selectors if selector.kind == "name"]
    if names and len(names) < len(selectors):
        raise BadInput(f"`{key}` mixes the name `{names[0].value}` with single cards. Use one or the other.")
    if len(set(selectors)) < len(selectors):
        raise BadInput(f"`{key}` names one card twice. List each once; for several of one name, set `gpu_count`.")
    return CardChoice("among" if names else "exactly", selectors)


def _selector(key: str, item: object) -> Selector:
    if isinstance(item, float) and item.is_integer() and 0 <= item < 6000:
        item = f"{int(item) // 60:02}:{int(item) % 60:02}.0"  # YAML reads 01:00.0 as a number in base 60
    word = str(item).strip().lower()
    if type(item) is int or isinstance(item, str):
        if re.fullmatch(r"(?:cuda:|gpu ?)?[0-9]{1,2}", word) and (index := int(re.sub(r"\D", "", word))) <= CARD_LIMIT:
            return Selector("index", str(index))
        if match := _UUID.fullmatch(word):
            return Selector("uuid", f"GPU-{match[1]}")
        if match := _ADDRESS.fullmatch(word):
            domain, bus, device = (int(part or "0", 16) for part in match.groups())
            return Selector("pci_address", f"{domain:04x}:{bus:02x}:{device:02x}.0")
        if word.startswith("mig-"):
            raise BadInput(f"`{key}` names a MIG slice, and models run only on whole cards. Name a card without MIG.")
        if word.startswith("gpu-"):
            raise BadInput(f"`{key}` holds what is not a whole card's UUID. Copy it in full from `nvidia-smi -L`.")
        if word != "all" and re.fullmatch(r"[a-z0-9][a-z0-9 _-]*", word):
            return Selector("name", str(item).strip())
    held = f"`{shown(item)}`" if isinstance(item, str | int | float) else kind_of(item)
    raise BadInput(f"`{key}` holds {held}. Use indices, UUIDs, PCI addresses in quotes, or part of a card's name.")
