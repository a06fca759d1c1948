"""Paths and ports, as the host sees them."""

from __future__ import annotations

import posixpath
import re

from .._engines.base.adopter import Adopter, whole_number
from .words import Command, Note, Word


def _whole(path: str, command: Command) -> str:
    is_relative = command.folder and not path.startswith(("/", "~", "$", "%"))
    return posixpath.normpath(posixpath.join(command.folder or "", path)) if is_relative else path


def mounted(path: str, command: Command) -> str | None:
    """Where a path of a container's comes from."""
    path, volumes = _whole(path, command), command.container.volumes if command.container else {}
    inner = max((inner for inner in volumes if f"{path}/".startswith(f"{inner.rstrip('/')}/")), key=len, default=None)
    return None if inner is None else volumes[inner].rstrip("/") + path[len(inner.rstrip("/")) :]


def outside(word: Word, command: Command) -> Word:
    """The name under which to look for a file beside the input."""
    return word.but(mounted(word.text, command) or _whole(word.text, command))


def host_path(word: Word, command: Command, notes: list[Note]) -> str:
    path = _whole(word.text, command)
    if command.container and path.startswith("/"):
        source = mounted(path, command)
        if source is None or re.match(r"\w[\w.-]*(/|$)", source):  # a volume's name
            notes.append(Note(word.line, "unresolved", f"{path} is inside the container. Give its path on the host."))
            return path
        path = source
    if not path.startswith("/") or re.search(r"[$*]|%[a-zA-Z]", path):
        notes.append(Note(word.line, "unresolved", f"{path} is not a whole path. Write it as it is on the host."))
    return path


def address(
    adopter: Adopter, host: str | None, port: str | None, command: Command, notes: list[Note]
) -> tuple[str, str]:
    """Written out, since our own defaults are others, and clients know these."""
    container, port, line = command.container, port or adopter.default_port, command.words[0].line
    if not container or container.ports is None:
        return host or adopter.default_host, port
    found = list(dict.fromkeys(filter(None, (_published(entry, port) for entry in container.ports))))
    if not found:
        message = f"The container's port {port} is not published at a known one, so it listens on loopback only."
        notes.append(Note(line, "unresolved", message))
        return "127.0.0.1", port
    if len(found) > 1:
        notes.append(Note(line, "unresolved", "Its port is published more than once. The first one is taken."))
    if host in ("127.0.0.1", "localhost"):
        notes.append(Note(line, "hazard", "It listened on the container's loopback, which no published port reaches."))
    return found[0]


def _published(entry: str, port: str) -> tuple[str, str] | None:
    *outer, inner = entry.removesuffix("/tcp").rsplit(":", 2)
    first, last = (whole_number(text) for text in (inner.partition("-")[0], inner.rpartition("-")[2]))
    start, number = whole_number(outer[-1].partition("-")[0]) if outer else None, whole_number(port)
    if not (first and last and start and number and first <= number <= last):
        return None
    return (outer[0].strip("[]") if len(outer) > 1 else "") or "0.0.0.0", str(start + number - first)
