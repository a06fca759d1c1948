"""What we have downloaded and converted, who needs it, and the deleting of the rest."""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from .._contract.paths import JOBS, STATE_FILE, UNITS
from .._contract.records import MARKER
from .._contract.shapes import fits
from .._contract.state import SavedModel, State
from .._survey import deployed
from .._system.files import read_json, read_text

_FOLDERS = re.compile(r"hub/[^/]+--[^/]+/[0-9a-f]{40}|converted/[^/]+-[0-9a-f]{12}")
_NETWORK = re.compile(
    r"nfs|autofs|afs|gfs2|ocfs2|wekafs|panfs|cifs|smb|ceph|lustre|gpfs|beegfs|gluster|fuse\.|virtiofs|9p"
)
_RUN_SECONDS = 86400


@dataclass(frozen=True)
class StoredWeights:
    folder: Path
    files: list[Path]  # those that we have fetched or made
    size: int
    used_by: list[str]


def stored_weights(store: Path, state: State) -> list[StoredWeights]:
    found = [path for pattern in ("hub/*/*", "converted/*") for path in sorted(store.glob(pattern))]
    folders = [path for path in found if _FOLDERS.fullmatch(str(path.relative_to(store))) and not path.is_symlink()]
    users = [*_models(state), *_others(state)]
    described = (_described(folder, users) for folder in folders)
    return sorted((one for one in described if one.files), key=lambda one: -one.size)


def _described(folder: Path, users: list[tuple[str, str]]) -> StoredWeights:
    marker = read_json(folder / MARKER)
    jobs = (job for job in map(read_json, Path(JOBS).glob("*/job.json")) if job.get("folder") == str(folder))
    record = marker or next(jobs, {})
    names = [*record["files"], MARKER] if fits(record, {"files": [str]}) else []
    paths = [folder / f"{name}{end}" for name in names for end in ("", ".partial")]
    paths += folder.glob(".cache/huggingface/**/*") if names else folder.rglob("*.partial")
    inside = folder.resolve()
    files = [path for path in paths if path.is_file() and not path.is_symlink() and inside in path.resolve().parents]
    # Two quantizations of a repository have one commit.
    used_by = sorted({user for user, text in users if f"{folder.parent.name}/{folder.name}" in text})
    used_by = used_by or sorted({user for user, text in users if f"source={folder.name}" in text})
    if not used_by and _changed_at(folder / MARKER) > max(_changed_at(Path(STATE_FILE)), time.time() - _RUN_SECONDS):
        used_by = ["a run that has not finished"]
    return StoredWeights(folder, files, sum(path.stat().st_size for path in files), used_by)


def _changed_at(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0


def _models(state: State) -> Iterator[tuple[str, str]]:
    """Each user comes with a text that names all that it needs."""
    yield from ((name, _needs(saved)) for name, saved in state.models.items())
    yield from ((f"the last good unit of {name}", _needs(good)) for name, good in state.pending.items() if good)


def _needs(saved: SavedModel) -> str:
    """With the download that a conversion is made from, and with what a link in the inventory leads to."""
    commits = filter(None, [saved.commit, *saved.companion_commits.values()])
    words = [saved.unit, *(f"source={commit}" for commit in commits if f"/{commit}" not in saved.unit)]
    for word in (*saved.info.weights, *saved.info.argv) if saved.info else ():
        with contextlib.suppress(OSError):
            if (path := Path(word.rpartition("=")[2])).is_absolute():
                words += map(os.path.realpath, [path, *path.glob("*")])
    return " ".join(words)


def _others(state: State) -> Iterator[tuple[str, str]]:
    known = {saved.unit for saved in state.models.values()}
    for path in (*Path(UNITS).glob("*.service"), *Path(UNITS).glob("*.service.d/*.conf")):
        if (text := read_text(path)) not in known:
            yield str(path), text
    for folder, is_running in deployed.jobs().items():
        if is_running:
            yield "a job that runs", " ".join(map(read_text, Path(folder).glob("*.json")))
    for process in Path("/proc").glob("[0-9]*"):
        if not re.search(r"(?m)/llm-[^/]+\.service$", read_text(process / "cgroup")):
            texts = [read_text(process / "maps"), read_text(process / "cmdline"), *_open_files(process)]
            yield f"process {process.name}", " ".join(texts)


def _open_files(process: Path) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for link in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                yield os.readlink(link)


def is_shared(store: Path) -> bool:
    """With other hosts, whose units cannot be seen from here."""
    real = store.resolve()
    mounts = [line.split(" ")[1:3] for line in read_text(Path("/proc/self/mounts")).splitlines()]
    kinds = {Path(place.replace("\\040", " ")): kind for place, kind in mounts}
    exported = {Path(line.split("\t")[0]) for line in read_text(Path("/var/lib/nfs/etab")).splitlines()}
    kind = next((kinds[place] for place in (real, *real.parents) if place in kinds), "")
    return bool(_NETWORK.match(kind) or exported & {real, *real.parents})


def delete(one: StoredWeights) -> None:
    """Someone else's file keeps its folder."""
    for path in sorted(one.files, key=lambda path: path.name != MARKER):  # so that half of it does not pass for whole
        path.unlink(missing_ok=True)
    above = [one.folder.parent] if one.folder.parent.name != "converted" else []
    for folder in [*(Path(found) for found, _, _ in os.walk(one.folder, topdown=False)), *above]:
        with contextlib.suppress(OSError):
            folder.rmdir()
