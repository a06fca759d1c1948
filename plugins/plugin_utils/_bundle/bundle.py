"""A bundle: a folder of downloads, with an index of their checksums."""

from __future__ import annotations

from pathlib import Path

from ...module_utils._contract.bundle_index import (
    BUNDLE_INDEX,
    BundlePart,
    NewerBundle,
    read_bundle_index,
    write_bundle_index,
)
from ...module_utils._contract.survey import ModelFacts
from ...module_utils._models.describe import describe
from ...module_utils._models.source import ModelError
from ...module_utils._system.files import sha256_of, write_whole
from .._install.jobs import Upload
from .._types.downloads import Download
from .._types.parsers import is_safe_name
from .._types.problems import Refusal, listed
from .._types.spec import HubId, folder_name

_AGAIN = "Run the bundle playbook for this host on a connected machine"


def weights_folder(model: str, commit: str) -> str:
    return f"weights/{folder_name(model)}/{commit}"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class Bundle:
    def __init__(self, folder: Path, parts: list[BundlePart]) -> None:
        self.folder, self.parts = folder, parts
        self._checksums: dict[str, str | None] = {}

    @classmethod
    def open(cls, path: str) -> Bundle:
        folder = Path(path).expanduser().absolute()
        try:
            parts = read_bundle_index((folder / BUNDLE_INDEX).read_bytes())
            if not all(is_safe_name(name) for part in parts for name in part.files):
                raise ValueError
        except NewerBundle:
            raise Refusal("input", f"The bundle {folder} is from a newer release. Upgrade this controller.") from None
        except OSError as failure:
            raise Refusal(
                "input",
                f"{folder / BUNDLE_INDEX} cannot be read: {failure.strerror}. Correct `llm_bundle`, or make it.",
            ) from None
        except ValueError:
            raise Refusal(
                "input", f"{folder / BUNDLE_INDEX} is damaged. Copy the bundle again, or make a new one."
            ) from None
        return cls(folder, parts)

    def save(self) -> None:
        write_whole(self.folder / BUNDLE_INDEX, write_bundle_index(self.parts))

    def damaged(self, part: BundlePart) -> list[str]:
        for name in part.files.keys() - self._checksums.keys():
            self._checksums[name] = sha256_of(self.folder / name)
        return [name for name, sha256 in part.files.items() if self._checksums[name] != sha256]

    def size(self) -> int:
        return sum(map(_size, {self.folder / name for part in self.parts for name in part.files}))

    def part_like(self, part: BundlePart) -> BundlePart | None:
        same = (old for old in self.parts if (old.key, old.glibc, old.weights) == (part.key, part.glibc, part.weights))
        return next(same, None)

    def add(self, part: BundlePart) -> None:
        replaced = self.part_like(part)
        self.parts = [*(old for old in self.parts if old is not replaced), part]
        for old in self.parts:  # a checkout that was made anew is another file under the same name
            old.files.update({name: part.files[name] for name in old.files.keys() & part.files.keys()})
        self._checksums.update(part.files)
        self.save()

    def holds(self, download: Download) -> bool:
        key = download.key
        return any(part.key == key for part in self.parts)

    def uploads(self, download: Download) -> list[Upload]:
        """All of them whole, or a refusal."""
        parts = [part for part in self.parts if part.key == download.key]
        if not parts:
            raise Refusal("host", f"The bundle {self.folder} lacks {download.title}. {_AGAIN}, with this release.")
        if damaged := [name for part in parts for name in self.damaged(part)]:
            raise Refusal("host", self._damage(damaged))
        files = {name: sha256 for part in parts for name, sha256 in part.files.items()}
        return [
            Upload(str(self.folder / name), name, sha256, (self.folder / name).stat().st_size)
            for name, sha256 in files.items()
        ]

    def describe(self, model: HubId, revision: str) -> tuple[str, ModelFacts]:
        """In place of the hub."""
        from ...module_utils._models.local import folder_source

        for part in reversed(self.parts):
            weights = part.weights
            if weights and weights.model == str(model) and revision in (weights.revision, weights.commit):
                if damaged := self.damaged(part):
                    raise ModelError(self._damage(damaged))
                place = weights_folder(weights.model, weights.commit)
                files = folder_source(self.folder / place, [name.removeprefix(f"{place}/") for name in part.files])
                return weights.commit, describe(files, quantization=model.quantization)
        raise ModelError(self._without_weights(model, revision))

    def quantizations(self, repo: str, revision: str) -> dict[str, int]:
        found = {
            weights.model.removeprefix(f"{repo}:"): sum(map(_size, (self.folder / name for name in part.files)))
            for part in self.parts
            if (weights := part.weights)
            and weights.model.startswith(f"{repo}:")
            and revision in (weights.revision, weights.commit)
        }
        if not found:
            raise ModelError(self._without_weights(repo, revision))
        return found

    def _without_weights(self, model: object, revision: str) -> str:
        return (
            f"The bundle {self.folder} lacks the weights of {model} at {revision}. "
            f"{_AGAIN}, with `llm_bundle_weights: true`, or name a path on the host."
        )

    def _damage(self, names: list[str]) -> str:
        more = f", and {len(names) - 3} more" if len(names) > 3 else ""
        return (
            f"The bundle {self.folder} is damaged. Missing, or not matching the checksum: {listed(names[:3])}{more}. "
            "Copy it again, or run the bundle playbook on it, which mends it."
        )
