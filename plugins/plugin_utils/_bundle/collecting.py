"""Fetches downloads into a bundle, on the controller."""

from __future__ import annotations

import json
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...module_utils._apply.scripts.fetch_source import sdist_address
from ...module_utils._contract.bundle_index import BundledWeights, BundlePart
from ...module_utils._system.fetching import bundled_name, clone, download
from ...module_utils._system.files import sha256_of
from ...module_utils._system.urls import file_name, mirrored
from .._config.settings import Settings
from .._engines import ENGINES
from .._install.packages import require
from .._model.hub import Hub
from .._types.downloads import Download, lock
from .._types.parsers import is_safe_name
from .bundle import Bundle, weights_folder
from .wheels import Wheel, resolve, uv_program

SourceEntry = dict[str, str]


class BundleCollector:
    def __init__(self, bundle: Bundle, settings: Settings, say: Callable[[str], None]) -> None:
        self._bundle, self.folder, self._settings, self._say = bundle, bundle.folder, settings, say
        self.index, self._github = settings.mirrors.get("python"), settings.mirrors.get("github")

    def collect(self, wanted: Download) -> bool:
        """Whether that changed the bundle."""
        weights = None
        if wanted.kind == "weights":
            weights = BundledWeights(wanted.what["model"], wanted.what["commit"], wanted.how["revision"])
        part = BundlePart(wanted.key, wanted.title, {}, wanted.how.get("glibc"), weights)
        earlier = self._bundle.part_like(part)
        if earlier and not self._bundle.damaged(earlier):
            return False
        self._say(f"Collecting {wanted.title}")
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".scratch-") as scratch:
            self.scratch = Path(scratch)
            part.files.update({name: sha256_of(self.folder / name) or "" for name in self._fetch(wanted)})
        self._bundle.add(part)
        return True

    def _fetch(self, wanted: Download) -> list[str]:
        what, glibc = wanted.what, wanted.how.get("glibc")
        match wanted.kind:
            case "lock":
                lines = [line for line in lock(what["name"]).splitlines() if not line.startswith("#")]
                return self._conda(lines) if what["name"].endswith(".conda.txt") else self._pinned_wheels(lines)
            case "requirement":
                if "://" in what["text"]:
                    raise OSError("a bundle cannot stand in for an address in `pip`. Give it as `url` and `sha256`")
                return self.wheels({"wanted.txt": what["text"]}, "wanted.txt", glibc)
            case "source":
                return [self.source(what["sources"])]
            case "weights":
                return self._weights(what["model"], wanted.how["repo"], what["commit"], wanted.how["files"])
        for engine in ENGINES.values():
            if (names := engine.collect(wanted, self)) is not None:
                return names
        raise OSError("its plan is from a newer release. Upgrade this controller")

    def _is_whole(self, name: str, sha256: str | None = None) -> bool:
        """By its pin, or else by the checksum that it had when it came."""
        known = sha256 or next((part.files[name] for part in self._bundle.parts if name in part.files), None)
        return known is not None and sha256_of(self.folder / name) == known

    def _download_all(self, files: Mapping[str, tuple[str, str | None]]) -> list[str]:
        def fetch(name: str) -> None:
            url, sha256 = files[name]
            if not is_safe_name(name):
                raise OSError(f"{name!r} is no name for a file")
            if not self._is_whole(name, sha256):
                download(url, self.folder / name, sha256, self.index or "")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fetch, files))
        return list(files)

    def _conda(self, lines: list[str]) -> list[str]:
        channel = (
            self._settings.mirrors.get("conda") or require("rattler", "py-rattler", 0).Channel("conda-forge").base_url
        )
        entries = map(str.split, lines)
        return self._download_all({f"conda/{path}": (f"{channel.rstrip('/')}/{path}", sha) for path, sha in entries})

    def _take(self, wheels: Sequence[Wheel]) -> list[str]:
        return self._download_all({f"python/{file_name(wheel.url)}": wheel for wheel in wheels})

    def _pinned_wheels(self, lines: list[str]) -> list[str]:
        (self.scratch / "pins.txt").write_text("".join(f"{line.split()[0]}\n" for line in lines))
        pinned, chosen = set(re.findall(r"sha256:(\w+)", " ".join(lines))), []
        for package, wheels in resolve(self.scratch / "pins.txt", None, self.index, "--no-deps").items():
            # An index need not list checksums, and the host holds each wheel to the lock in any case.
            if not (fitting := [wheel for wheel in wheels if wheel.sha256 in pinned or not wheel.sha256]):
                raise OSError(f"the index has no wheel of {package} with the pinned checksum")
            chosen.append(fitting[0])
        return self._take(chosen)

    def wheels(
        self, files: Mapping[str, str], first: str, glibc: str | None, *options: str, but: str = "", pins: str = ""
    ) -> list[str]:
        for name, text in files.items():
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_text(text, encoding="utf-8")
        found = [
            next((wheel for wheel in wheels if wheel.sha256 and wheel.sha256 in pins), wheels[0])
            for wheels in resolve(self.scratch / first, glibc, self.index, *options, pins=pins).values()
        ]
        return self._take([wheel for wheel in found if file_name(wheel.url) != but])

    def source(self, sources: Sequence[SourceEntry]) -> str:
        failures = []
        for source in sorted(sources, key=lambda s: not self._is_whole(bundled_name(s), s.get("sha256"))):
            try:
                return self._one_source(source)
            except OSError as failure:
                failures.append(str(failure))
        raise OSError("; ".join(failures))

    def _one_source(self, source: SourceEntry) -> str:
        name = bundled_name(source)
        if self._is_whole(name, source.get("sha256")):
            return name
        with tempfile.TemporaryDirectory(dir=self.scratch) as place:
            if "git" in source:
                with tarfile.open(Path(place, "archive"), "w:gz", compresslevel=1) as archive:
                    archive.add(clone(source, Path(place), self._github), "tree")
                (self.folder / name).parent.mkdir(exist_ok=True)
                Path(place, "archive").replace(self.folder / name)
                return name
            url = source.get("url") or sdist_address(uv_program(), source, Path(place), self.index or "")
        return self._download_all({name: (mirrored(url, self._github), source["sha256"])})[0]

    def clones(self, sources: Sequence[SourceEntry], key: str) -> list[str]:
        taken = []
        for source in sources:
            try:
                self._one_source(source)
                taken.append(source)
            except OSError as failure:
                self._say(
                    f"Warning: {source['git']} at {source['ref']} is left out, and the build may need it: {failure}"
                )
        listing = self.folder / f"clones/{key}.json"
        listing.parent.mkdir(exist_ok=True)
        listing.write_text(json.dumps(taken))
        return [f"clones/{listing.name}", *map(bundled_name, taken)]

    def _weights(self, model: str, repo: str, commit: str, files: Mapping[str, int]) -> list[str]:
        place, hub = weights_folder(model, commit), Hub(self._settings.mirrors.get("hub"), self._settings.hf_token)
        for name in files:
            if not is_safe_name(f"{place}/{name}"):
                raise OSError(f"{name!r} is no name for a file")
            if not self._is_whole(f"{place}/{name}"):
                self._say(f"Collecting {model}: {name}")
                hub.download(repo, commit, name, self.folder / place)
        shutil.rmtree(self.folder / place / ".cache", ignore_errors=True)
        return [f"{place}/{name}" for name in files]
