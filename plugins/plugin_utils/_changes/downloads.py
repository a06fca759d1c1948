"""What jobs take from a network, in a form that a saved plan can hold and a bundle can be made from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from .. import _engines
from .._hosts.held import digest


@cache
def lock(name: str) -> str:
    return files(_engines).joinpath("locks", name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class Download:
    """Saved plans hold these and bundles hold their keys, so a kind never changes its fields."""

    title: str
    kind: str  # as _sharing/collecting.py knows them
    what: Mapping[str, Any]
    how: Mapping[str, Any] = field(default_factory=dict)  # helps to fetch it, and does not tell it from others

    @property
    def key(self) -> str:
        return digest(self.kind, lock(self.what["name"]) if self.kind == "lock" else self.what)


def locked(name: str) -> Download:
    return Download(f"the packages of {name.removesuffix('.txt')}", "lock", {"name": name})
