"""Models on this host's disks."""

from __future__ import annotations

import difflib
import os
import re
import stat
from pathlib import Path
from typing import Iterable

from .._contract.survey import ModelFacts
from .._system.files import read_text
from .describe import describe
from .source import ModelError, ModelFiles

_FILE_LIMIT = 10_000


def folder_source(folder: Path, names: Iterable[str]) -> ModelFiles:
    def read(name: str, offset: int, length: int) -> bytes:
        with open(folder / name, "rb") as file:
            file.seek(offset)
            return file.read(length)

    sizes = {}
    for name in names:
        try:
            status = (folder / name).stat()
        except OSError:  # a dangling link, as in a half-filled hub cache, is a missing file
            continue
        if stat.S_ISREG(status.st_mode):
            sizes[name] = status.st_size
    return ModelFiles(str(folder), sizes, read)


def describe_path(text: str) -> ModelFacts:
    """As `describe`, with the real `folder` that the files lie in."""
    path = Path(text)
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        raise ModelError(f"{path} does not exist on the host.{_nearest(path)} Correct `model`.") from None
    if stat.S_ISDIR(mode) or path.name == "config.json" or path.suffix == ".safetensors":
        folder = _snapshot((path if stat.S_ISDIR(mode) else path.parent).resolve())
        return {**describe(folder_source(folder, _names(folder))), "folder": str(folder)}
    if not stat.S_ISREG(mode):
        raise ModelError(f"{path} is neither a file nor a folder. Correct `model`.")
    # The file itself may be a link into a hub cache. Its name counts, as it leads to the other shards.
    folder = path.parent.resolve()
    beside = [name for name in os.listdir(folder) if name.startswith(path.name[:-20])] if "-of-" in path.name else []
    model = describe(folder_source(folder, [path.name, *beside]), file=path.name)
    return {**model, "folder": str(folder), "idle_projector": _projector_beside(folder, path.name)}


def _projector_beside(folder: Path, model: str) -> str | None:
    """One whose name says nothing that the model's does not."""
    known = {*re.split(r"[-_.]", model.lower()), "mmproj", "model", "f16", "bf16", "f32", "q8", "0"}
    names = sorted(path.name for path in folder.glob("*mmproj*.gguf") if path.name != model)
    return next((name for name in names if known.issuperset(re.split(r"[-_.]", name.lower()))), None)


def _names(folder: Path) -> list[str]:
    names = os.listdir(folder)
    if len(names) > _FILE_LIMIT:
        raise ModelError(f"{folder} holds more than {_FILE_LIMIT} files. Name the model's own folder.")
    if "config.json" not in names:
        return names
    modules = [name for name in names if name[0].isdigit() and (folder / name).is_dir()]  # sentence-transformers
    return names + [f"{module}/{name}" for module in modules for name in os.listdir(folder / module)]


def _snapshot(folder: Path) -> Path:
    """For a repository's folder in a hub cache, the snapshot that is meant."""
    if not (folder / "snapshots").is_dir() or (folder / "config.json").exists():
        return folder
    snapshots = sorted(os.listdir(folder / "snapshots"))
    main = read_text(folder / "refs/main").strip()
    if main not in snapshots and len(snapshots) != 1:
        raise ModelError(f"{folder} holds {len(snapshots)} snapshots and none is main. Name one under snapshots/.")
    return folder / "snapshots" / (main if main in snapshots else snapshots[0])


def _nearest(path: Path) -> str:
    if path.is_symlink():
        return f" It is a link to {os.readlink(path)}."
    missing = next((part for part in [path, *path.parents] if part.parent.is_dir()), path)
    try:
        close = difflib.get_close_matches(missing.name, os.listdir(missing.parent), n=1)
    except OSError:
        return ""
    return f" Did you mean {missing.parent / close[0]}?" if close and close[0] != missing.name else ""
