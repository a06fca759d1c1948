"""Paths, ports and cards, as the host sees them."""

from __future__ import annotations

import posixpath
import re

from .words import Command, Note, Word

_DEFAULTS = {"vllm": ("0.0.0.0", "8000"), "llama_cpp": ("127.0.0.1", "8080")}


def host_path(word: Word, command: Command, notes: list[Note]) -> str:
    path = word.text
    if command.folder and not path.startswith(("/", "~", "$")):
        path = posixpath.normpath(posixpath.join(command.folder, path))
    if command.container and path.startswith("/"):
        mounts = [inner for inner in command.container.volumes if f"{path}/".startswith(f"{inner}/")]
        if not mounts:
            notes.append(Note(word.line, "unresolved", f"{path} is inside the container. Give its path on the host."))
            return path
        inner = max(mounts, key=len)
        path = command.container.volumes[inner].rstrip("/") + path[len(inner) :]
    if not path.startswith("/") or "$" in path:
        notes.append(Note(word.line, "unresolved", f"{path} is not a whole path. Write it as it is on the host."))
    return path


def address(engine: str, host: str | None, port: str | None, command: Command, notes: list[Note]) -> tuple[str, str]:
    """Written out, since our own defaults are others, and clients know these."""
    container, port = command.container, port or _DEFAULTS[engine][1]
    if not container or container.ports is None:
        return host or _DEFAULTS[engine][0], port
    for published in container.ports:
        *outside, inner = published.partition("/")[0].rsplit(":", 2)
        if inner == port and outside and outside[-1].isdigit():
            return (outside[0].strip("[]") if len(outside) > 1 else "") or "0.0.0.0", outside[-1]
    message = f"The container's port {port} is not published at a known one, so it listens on loopback only."
    notes.append(Note(command.words[0].line, "unresolved", message))
    return "127.0.0.1", port


def cards(command: Command, notes: list[Note]) -> list[str] | None:
    """None is any, and an empty list is the CPU."""
    given = list(command.container.devices) if command.container else []
    if not given and (word := command.env.get("NVIDIA_VISIBLE_DEVICES")) and not word.unknown:
        given = [device for device in re.split(r"[,\s]+", word.text) if device not in ("all", "")]
    given.sort(key=lambda device: int(device) if device.isdigit() else 0)  # a container counts them in bus order
    visible = command.env.get("CUDA_VISIBLE_DEVICES")
    if not visible or visible.unknown:
        return given or None
    chosen = [device for device in re.split(r"[,\s]+", visible.text) if device not in ("", "-1")]
    order = command.env.get("CUDA_DEVICE_ORDER")
    if any(map(str.isdigit, chosen)) and not (order and order.text == "PCI_BUS_ID"):
        message = (
            f"CUDA_VISIBLE_DEVICES={visible.text} without CUDA_DEVICE_ORDER=PCI_BUS_ID counts the fastest card first, "
            "so among unlike cards it ran on others than nvidia-smi shows. `gpus` counts as nvidia-smi does: check it."
        )
        notes.append(Note(visible.line, "hazard", message))
    return [given[int(device)] if device.isdigit() and int(device) < len(given) else device for device in chosen]
