"""bundle.json: the files of a bundle, with their checksums."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Sequence

from .shapes import fits

BUNDLE_INDEX = "bundle.json"
_FORMAT = 1
_WEIGHTS = {"model": str, "commit": str, "revision": str}
_PART = {"key": str, "title": str, "files": {str: str}, "glibc": (str, None), "weights": (_WEIGHTS, None)}


@dataclass(frozen=True)
class BundledWeights:
    model: str
    commit: str
    revision: str


@dataclass(frozen=True)
class BundlePart:
    """The files of one download."""

    key: str
    title: str
    files: dict[str, str]  # SHA-256 by path in the bundle
    glibc: str | None = None  # that wheels were chosen for, where no lock chooses them
    weights: BundledWeights | None = None


class NewerBundle(Exception):
    pass


def write_bundle_index(parts: Sequence[BundlePart]) -> str:
    def stored(part: BundlePart) -> dict[str, object]:
        of = part.weights
        weights = of and {"model": of.model, "commit": of.commit, "revision": of.revision}
        return {"key": part.key, "title": part.title, "files": part.files, "glibc": part.glibc, "weights": weights}

    return json.dumps({"format": _FORMAT, "parts": list(map(stored, parts))}, indent=1) + "\n"


def read_bundle_index(content: bytes) -> list[BundlePart]:
    """Raises ValueError if it is damaged."""

    def part(stored: dict[str, Any]) -> BundlePart:
        of = stored["weights"]
        weights = of and BundledWeights(of["model"], of["commit"], of["revision"])
        return BundlePart(stored["key"], stored["title"], stored["files"], stored["glibc"], weights)

    index = json.loads(content)
    if fits(index, {"format": int}) and index["format"] > _FORMAT:
        raise NewerBundle
    if not fits(index, {"format": int, "parts": [_PART]}):
        raise ValueError
    return list(map(part, index["parts"]))
