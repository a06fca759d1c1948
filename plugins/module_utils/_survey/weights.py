"""The weights that are on the host: at the user's paths, and in our store."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import re
from pathlib import Path

from .._contract.records import MARKER, finished_work
from .._contract.survey import ModelFacts, ModelFault, ProjectorFacts
from .._models.chat import TEMPLATE_LIMIT
from .._models.describe import describe
from .._models.gguf import read_header
from .._models.local import describe_path, folder_source
from .._models.projector import projector_facts
from .._models.source import ModelError
from .access import Account, binds_for, obstacle

_LOADED = re.compile(r"\.(safetensors|model|jinja)$|(^|/)(config|generation_config|tokenizer\w*|chat_template)\.json$")


def at_path(path: str, account: Account | None) -> ModelFacts | ModelFault:
    try:
        model = describe_path(path)
        folder, whole_folder = Path(model["folder"]), model["format"] == "safetensors"
        # Not the notes and results that people keep beside a model.
        loaded = {name: size for name, size in model["files"].items() if not whole_folder or _LOADED.search(name)}
        if account and (reason := obstacle(account, folder, loaded, whole_folder=whole_folder)):
            return _fault(reason)
        stamps = [(name, size, (folder / name).stat().st_mtime_ns) for name, size in sorted(loaded.items())]
        return {
            **model,
            "binds": binds_for(folder, model["files"], whole_folder=whole_folder),
            "identity": hashlib.sha256(repr(stamps).encode()).hexdigest(),
        }
    except ModelError as error:
        return _fault(str(error))
    except PermissionError as error:
        message = f"{error.filename} cannot be read by the user of this run. Add --become, or open it up."
        return _fault(message, needs_root=True)
    except (OSError, RuntimeError) as error:  # RuntimeError: a loop of links
        return _fault(f"{path} cannot be read: {error}. Check the path and its disk.")


def _fault(message: str, *, needs_root: bool = False) -> ModelFault:
    return {"error": message, "needs_root": needs_root}


def named_sizes(paths: list[str]) -> dict[str, int]:
    """Of the paths that exist, the bytes of the weights there, such as a draft model's."""
    sizes = {}
    for path in filter(os.path.exists, paths):
        files = glob.glob(f"{glob.escape(path)}/*.safetensors") if os.path.isdir(path) else [path]
        sizes[path] = sum(map(os.path.getsize, filter(os.path.isfile, files)))
    return sizes


def named_templates(paths: list[str]) -> dict[str, str]:
    found = {}
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            found[path] = file.read(TEMPLATE_LIMIT + 1)
    return found


def named_projectors(paths: list[str]) -> dict[str, ProjectorFacts]:
    found = {}
    for path in (Path(path) for path in paths if path.lower().endswith(".gguf") and os.path.isfile(path)):
        with contextlib.suppress(OSError, ModelError):
            metadata = read_header(folder_source(path.parent, [path.name]), path.name).metadata
            if metadata.get("general.architecture") == "clip":
                found[str(path)] = projector_facts(metadata)
    return found


def stores_like(beginnings: list[str]) -> dict[str, str | None]:
    """The quantization of each folder that starts so."""
    return {folder: folder[len(start) :] for start in beginnings for folder in glob.glob(f"{glob.escape(start)}*")}


def in_store(folder: Path, quantization: str | None) -> dict[str, ModelFacts]:
    """By commit, the finished downloads of one repository. Damaged ones are left out, and so fetched again."""
    found: dict[str, ModelFacts] = {}
    for marker in folder.glob(f"*/{MARKER}"):
        if record := finished_work(marker.parent):
            try:
                model = describe(folder_source(marker.parent, record.files), quantization=quantization)
            except (ModelError, OSError):
                continue
            found[marker.parent.name] = {**model, "folder": str(marker.parent)}
    return found


def unfinished_bytes(folder: Path) -> dict[str, int]:
    """By commit, what an interrupted download has already fetched."""
    return {
        commit.name: sum(path.stat().st_size for path in commit.rglob("*") if path.is_file())
        for commit in folder.glob("*")
        if not finished_work(commit)
    }
