"""What jobs take from a network, in a form that a saved plan can hold and a bundle can be made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from ...module_utils._contract.digest import digest


@cache
def lock(name: str) -> str:
    """One of ours, or one in an engine's package."""
    root = Path(__file__).parents[1]
    folders = [root / "_install/locks", *root.glob("_engines/*/locks")]
    path = next((folder / name for folder in folders if (folder / name).exists()), folders[0] / name)
    return path.read_text(encoding="utf-8")


@dataclass(frozen=True)
class Download:
    """Saved plans hold these and bundles hold their keys, so a kind never changes its fields."""

    title: str
    kind: str  # as the collector of bundles or an engine knows them
    what: Mapping[str, Any]
    how: Mapping[str, Any] = field(default_factory=dict)  # helps to fetch it, and does not tell it from others

    @property
    def key(self) -> str:
        return digest(self.kind, lock(self.what["name"]) if self.kind == "lock" else self.what)


def locked(name: str) -> Download:
    return Download(f"the packages of {name.removesuffix('.txt')}", "lock", {"name": name})


class Collector(Protocol):
    """Fetches into a bundle. Each method returns the names of the files there."""

    folder: Path
    scratch: Path
    index: str | None

    def source(self, sources: Sequence[dict[str, str]]) -> str:
        """From the first that answers."""

    def clones(self, sources: Sequence[dict[str, str]], key: str) -> list[str]:
        """Those that a build makes itself."""

    def wheels(
        self, files: Mapping[str, str], first: str, glibc: str | None, *options: str, but: str = "", pins: str = ""
    ) -> list[str]:
        """All that the file `first` among `files` asks for, in the versions of `pins` wherever it allows them."""
