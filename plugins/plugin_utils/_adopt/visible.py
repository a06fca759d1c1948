"""The cards that a command can see."""

from __future__ import annotations

import re

from .._engines.base.adopter import whole_number
from .words import Command, Note, Word, unresolved


def visible_cards(command: Command, notes: list[Note]) -> list[str] | None:
    """None is any, and an empty list is the CPU."""
    given, visible = _of_container(command, notes), command.env.get("CUDA_VISIBLE_DEVICES")
    if not visible or visible.unknown or given == []:
        return given
    if visible.text == "all":
        notes.append(Note(visible.line, "hazard", "CUDA does not know CUDA_VISIBLE_DEVICES=all. The plan chooses."))
        return given
    chosen = _listed(visible)
    chosen = chosen[: next((at for at, card in enumerate(chosen) if card in ("-1", "none", "NoDevFiles")), None)]
    order, places = command.env.get("CUDA_DEVICE_ORDER"), [whole_number(card) for card in chosen]
    if any(at is not None for at in places) and len(given or ()) != 1 and not (order and order.text == "PCI_BUS_ID"):
        message = (
            f"CUDA_VISIBLE_DEVICES={visible.text} without CUDA_DEVICE_ORDER=PCI_BUS_ID counts the fastest card first, "
            "so among unlike cards it ran on others than nvidia-smi shows. `gpus` counts as nvidia-smi does: check it."
        )
        notes.append(Note(visible.line, "hazard", message))
    if not given:
        return chosen
    if any(at is not None and at >= len(given) for at in places):
        message = (
            "A container counts its own cards from 0, and has fewer than this names. It is read as the host counts."
        )
        notes.append(Note(visible.line, "hazard", message))
        return chosen
    return [card if at is None else given[at] for card, at in zip(chosen, places, strict=True)]


def _listed(word: Word) -> list[str]:
    return re.findall(r"""[^,\s"']+""", word.text)


def _of_container(command: Command, notes: list[Note]) -> list[str] | None:
    container, variable = command.container, command.env.get("NVIDIA_VISIBLE_DEVICES")
    if not container:
        if variable and variable.text != "all":
            notes.append(Note(variable.line, "hazard", "NVIDIA_VISIBLE_DEVICES does nothing outside a container."))
        return None
    if container.cpu_only:
        notes.append(Note(command.words[0].line, "changed", "Its image has no CUDA, so it gets `gpus: cpu`."))
        return []
    devices = list(container.devices or ())
    if unknown := [word for word in devices if word.unknown]:
        notes.append(unresolved(unknown[0], "`gpus`"))
        return None
    named = [word for word in devices if word.text != "all" and not word.text.startswith("count=")]
    cards = [word.text.removeprefix("/dev/nvidia") for word in named]
    for word in named:
        if word.text.startswith("/dev/"):
            notes.append(
                Note(word.line, "hazard", "A card's file and nvidia-smi may number it differently. Check `gpus`.")
            )
    if variable and not variable.unknown and variable.text != "all":
        others = [card.rpartition("gpu=")[2] for card in _listed(variable) if card not in ("none", "void")]
        if devices and sorted(others) != sorted(cards):
            verdict = "The request counts." if cards else "The variable is taken as meant: check `gpus`."
            message = f"The container's request for cards overrides NVIDIA_VISIBLE_DEVICES. {verdict}"
            notes.append(Note(variable.line, "hazard", message))
        if not cards and "all" not in others:
            return _in_bus_order(others)
    if cards:
        return _in_bus_order(cards)
    for word in devices:
        if word.text.startswith("count=") and "CUDA_VISIBLE_DEVICES" not in command.env:
            message = f"`--gpus {word.text[6:]}` is a count, and names no card. The plan chooses; set `gpus` to pin it."
            notes.append(Note(word.line, "hazard", message))
    if container.devices is None and not variable:
        message = "The container asks for no card, so it may have had none. The plan chooses; or set `gpus: cpu`."
        notes.append(Note(command.words[0].line, "hazard", message))
    return None


def _in_bus_order(cards: list[str]) -> list[str]:
    """As a container counts them."""
    return sorted(dict.fromkeys(cards), key=lambda card: whole_number(card) or 0)
