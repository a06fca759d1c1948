"""A bundle: a folder of downloads, and `bundle.json` with their checksums. Every later release reads format 1."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...module_utils._files import sha256_of, write_whole
from ...module_utils._models.describe import describe
from ...module_utils._models.local import folder_source
from ...module_utils._models.source import ModelError
from .._changes.downloads import Download
from .._changes.jobs import Parcel
from .._models.hub import is_safe_name
from .._models.locate import folder_name
from .._problems import Refusal, listed
from .._wishes.wish import HubId

FORMAT = 1
INDEX = "bundle.json"
_AGAIN = "Run the bundle playbook for this host on a connected machine"


@dataclass(frozen=True)
class Part:
    """The files of one download."""

    key: str
    title: str
    files: dict[str, str]  # SHA-256 by path in the bundle
    glibc: str | None = None  # that wheels were chosen for, where no lock chooses them
    weights: dict[str, str] | None = None  # their model, revision and commit


def weights_folder(model: str, commit: str) -> str:
    return f"weights/{folder_name(model)}/{commit}"


class Bundle:
    def __init__(self, folder: Path, parts: list[Part]) -> None:
        self.folder, self.parts = folder, parts
        self._checksums: dict[str, str | None] = {}

    @classmethod
    def open(cls, path: str) -> Bundle:
        folder = Path(path).expanduser().absolute()
        try:
            index = json.loads((folder / INDEX).read_bytes())
            if index["format"] > FORMAT:
                raise Refusal("input", f"The bundle {folder} is from a newer release. Upgrade this controller.")
            parts = [Part(**part) for part in index["parts"]]
            if not all(is_safe_name(name) for part in parts for name, _ in part.files.items()):
                raise ValueError
        except OSError as failure:
            raise Refusal(
                "input", f"{folder / INDEX} cannot be read: {failure.strerror}. Correct `llm_bundle`, or make it."
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Refusal("input", f"{folder / INDEX} is damaged. Copy the bundle again, or make a new one.") from None
        return cls(folder, parts)

    def save(self) -> None:
        index = {"format": FORMAT, "parts": list(map(asdict, self.parts))}
        write_whole(self.folder / INDEX, json.dumps(index, indent=1) + "\n")

    def damaged(self, part: Part) -> list[str]:
        for name in part.files.keys() - self._checksums.keys():
            self._checksums[name] = sha256_of(self.folder / name)
        return [name for name, sha256 in part.files.items() if self._checksums[name] != sha256]

    def size(self) -> int:
        paths = {self.folder / name for part in self.parts for name in part.files}
        return sum(path.stat().st_size for path in paths if path.exists())

    def part_like(self, part: Part) -> Part | None:
        same = (old for old in self.parts if (old.key, old.glibc, old.weights) == (part.key, part.glibc, part.weights))
        return next(same, None)

    def add(self, part: Part) -> None:
        replaced = self.part_like(part)
        self.parts = [*(old for old in self.parts if old is not replaced), part]
        for old in self.parts:  # a checkout that was made anew is another file under the same name
            old.files.update({name: part.files[name] for name in old.files.keys() & part.files.keys()})
        self._checksums.update(part.files)
        self.save()

    def parcels(self, download: Download) -> list[Parcel]:
        """All of them whole, or a refusal."""
        parts = [part for part in self.parts if part.key == download.key]
        if not parts:
            raise Refusal("host", f"The bundle {self.folder} lacks {download.title}. {_AGAIN}, with this release.")
        if damaged := [name for part in parts for name in self.damaged(part)]:
            raise Refusal("host", self._damage(damaged))
        files = {name: sha256 for part in parts for name, sha256 in part.files.items()}
        return [
            Parcel(str(self.folder / name), name, sha256, (self.folder / name).stat().st_size)
            for name, sha256 in files.items()
        ]

    def describe(self, model: HubId, revision: str) -> tuple[str, dict[str, Any]]:
        """In place of the hub."""
        for part in reversed(self.parts):
            held = part.weights
            if held and held["model"] == str(model) and revision in (held["revision"], held["commit"]):
                if damaged := self.damaged(part):
                    raise ModelError(self._damage(damaged))
                place = weights_folder(held["model"], held["commit"])
                files = folder_source(self.folder / place, [name.removeprefix(f"{place}/") for name in part.files])
                return held["commit"], describe(files, quantization=model.quantization)
        raise ModelError(
            f"The bundle {self.folder} lacks the weights of {model} at {revision}. "
            f"{_AGAIN}, with `llm_bundle_weights: true`, or name a path on the host."
        )

    def _damage(self, names: list[str]) -> str:
        more = f", and {len(names) - 3} more" * (len(names) > 3)
        return (
            f"The bundle {self.folder} is damaged. Missing, or not matching the checksum: {listed(names[:3])}{more}. "
            "Copy it again, or run the bundle playbook on it, which mends it."
        )
