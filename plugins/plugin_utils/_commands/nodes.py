"""One host's part in a model that spans several, on vLLM's own multi-node mode."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

_FIRST_PORT = 29500  # with a thousand threes, these end below the ports that Linux hands out


@dataclass(frozen=True)
class Node:
    rank: int
    addresses: tuple[str, ...]  # by rank
    interface: str
    master_port: int  # the launchers have the next one, and the head's engine the one after

    @property
    def tether_port(self) -> int:
        return self.master_port + 1

    @property
    def engine_port(self) -> int:
        return self.master_port + 2


def master_port(model: str) -> int:
    """From the name, so that all hosts agree without asking each other."""
    return _FIRST_PORT + 3 * (zlib.crc32(model.encode()) % 1000)
