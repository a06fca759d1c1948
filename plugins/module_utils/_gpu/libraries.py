"""Libraries that an engine takes from the host."""

from __future__ import annotations

import ctypes


def loads(name: str) -> bool:
    """Loading one touches no device."""
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True
