"""The entries of a file, or of every file in a folder."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from .._config.models import MODEL_LIMIT
from .._types.problems import BadInput, listed
from . import formats
from .entry import Entry, read_entry
from .files import LARGEST, Files
from .search import FoundLaunch, LaunchFinder
from .trees import NotYaml
from .words import Line, Note

_NO_LAUNCH_FILES = re.compile(
    r".*\.(md|rst|html|log|out|py|ipynb|js|ts|json|jinja2?|gguf|safetensors|bin|png|jpe?g|pdf|gz|zip|toml|lock|"
    r"bak|old|orig|swp|disabled|example|sample)|.*~|(.*/)?(\.[^/]*|LICENSE|COPYING)",
    re.IGNORECASE | re.DOTALL,
)
_MOST_STEPS = 300_000


@dataclass
class Adopted:
    entries: list[Entry]
    notes: list[Note]


def read_source(source: Path, target: Path | None) -> Adopted:
    files = Files(source)
    adopted = _file(LaunchFinder(files, files.named)) if files.named else _folder(files, target)
    _check_count(len(adopted.entries), source.name)
    return adopted


def _check_count(count: int, name: str) -> None:
    if count > MODEL_LIMIT:
        raise BadInput(f"{name} starts {count} servers, and a host takes {MODEL_LIMIT}. Adopt one host's at a time.")


def _file(search: LaunchFinder) -> Adopted:
    try:
        formats.read(search.files.read(search.name), search)
        launches = _those_that_count(search)
        _check_count(len(launches), search.name)
        entries = [read_entry(launch, search) for launch in launches]
    except NotYaml as mistake:
        where = f"Line {mistake.line.number} of {mistake.line.file or search.name}"
        raise BadInput(f"{where} is not YAML. Check its quotes, and indent with spaces.") from None
    except RecursionError:
        raise BadInput(
            f"{search.name} is nested too deeply, or in a circle. Adopt the launch commands alone."
        ) from None
    return Adopted(entries, search.found.notes)


def _those_that_count(search: LaunchFinder) -> list[FoundLaunch]:
    """What a file does not start is only named, unless it starts nothing at all."""
    real = [launch for launch in search.found.launches if not launch.skip]
    passed = {place for launch in real for place in launch.passed}
    chosen: dict[object, FoundLaunch] = {}
    for launch in real or search.found.launches:
        notes = [
            Note(skip.line, "unresolved", f"It is adopted although {skip.reason}.") for skip in [launch.skip] if skip
        ]
        chosen.setdefault(_identity(launch), launch.noting(frozenset(notes)))
    for launch in search.found.launches:
        if launch.skip and launch.skip not in passed and _identity(launch) not in chosen:
            search.note(launch.skip.line, "unresolved", f"A launch is left out, as {launch.skip.reason}.")
    launches = list(chosen.values())
    if all(launch.command.stopped for launch in launches):  # then someone chose among them each time
        return [replace(launch, command=replace(launch.command, stopped=False)) for launch in launches]
    return launches


def _identity(launch: FoundLaunch) -> object:
    """A second try, or a `restart` branch, starts no second server."""
    command = launch.command
    env = tuple((name, word.text) for name, word in command.env.items())
    return tuple(command.words), env, command.folder, command.name, repr(command.container)


def _folder(files: Files, target: Path | None) -> Adopted:
    results: dict[str, Adopted] = {}
    used: dict[str, set[str]] = {}
    names = list(files.every_name())
    for name in [name for name in names if target and os.path.realpath(files.root / name) == os.path.realpath(target)]:
        if (text := files.read(name).text).strip() and "llm_models" not in text:
            raise BadInput(f"`llm_adopt_to` is {name}, in the folder that is read, and is no inventory. Name another.")
        names.remove(name)
    steps, seen = 0, set[str]()
    for name in sorted(names, key=lambda name: (os.path.islink(files.root / name), name)):
        path = files.root / name
        # An instance of a template unit is a link to it, and yet a server of its own.
        if _NO_LAUNCH_FILES.fullmatch(name) or (os.path.realpath(path) in seen and "@" not in name):
            continue
        seen.add(os.path.realpath(path))
        search = LaunchFinder(files, name)
        try:
            if path.stat().st_size <= LARGEST or name.endswith((".sh", ".yml", ".yaml", ".txt")):
                results[name] = _file(search)
        except BadInput as mistake:
            results[name] = Adopted([], [Note(Line(name, 0), "unresolved", f"It is not read. {mistake.message}")])
            search.used.clear()
        used[name] = search.used
        if (steps := steps + search.steps) > _MOST_STEPS:
            raise BadInput(f"{files.root} takes over {_MOST_STEPS} steps to follow. Adopt fewer files at a time.")
    parts = {part for name, own in used.items() for part in own if name not in used.get(part, ()) or name < part}
    whole = Adopted([], [])
    for name in sorted(results.keys() - parts):
        whole.entries += results[name].entries
        whole.notes += results[name].notes
    if idle := [name for name in names if name not in parts and not (name in results and results[name].entries)]:
        shown = listed([*idle[:20], *([f"{len(idle) - 20} more"] if len(idle) > 20 else [])])
        whole.notes.append(Note(Line("", 0), "changed", f"Nothing is adopted from {shown}."))
    return whole
