"""Reading files that may not be there, and writing them whole."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import stat
import struct
from pathlib import Path
from typing import Any, BinaryIO

_AT_EMPTY_PATH, _STATX_BTIME = 0x1000, 0x800


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def read_fields(path: Path, separator: str) -> dict[str, str]:
    """A file of `name: value` lines, such as many in /proc."""
    pairs = (line.partition(separator) for line in read_text(path).splitlines())
    return {name.strip(): value.strip() for name, found, value in pairs if found}


def open_untrusted(path: Path) -> BinaryIO:
    """It follows no link, and waits for no pipe."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def read_json(path: Path, limit: int = 2**24) -> dict[str, Any]:
    """Empty unless it is a plain file with an object. Root reads what units wrote, which may be a link or a pipe."""
    try:
        with open_untrusted(path) as file:
            found = json.loads(file.read(limit)) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except (OSError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def write_whole(path: Path, text: str | bytes, mode: int | None = 0o644, *, group: int | None = None) -> None:
    """A reader, or a boot after a power cut, finds the old text or the new one. With no mode, the umask decides."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.touch(0o666 if mode is None else 0o600)  # or another account could open it before it has its mode
        with partial.open("wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            if group is not None:
                os.fchown(file.fileno(), -1, group)
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256_of(path: Path) -> str | None:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def born_at(descriptor: int) -> float | None:
    """When the file was made, which its owner cannot change. None where the file system does not record it."""
    found = ctypes.create_string_buffer(256)
    if ctypes.CDLL(None).statx(descriptor, b"", _AT_EMPTY_PATH, _STATX_BTIME, found):
        return None
    filled, seconds, nanoseconds = struct.unpack_from("I76xqI", found)
    return float(seconds + nanoseconds / 1e9) if filled & _STATX_BTIME else None
