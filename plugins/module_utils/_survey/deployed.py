"""What earlier runs left: units, keys, installs and held choices."""

from __future__ import annotations

import hashlib
import os
import platform
from pathlib import Path
from typing import Literal

from .._contract.events import LENT, WAITING, is_returning
from .._contract.paths import (
    JOBS,
    KEYS,
    NOTE_PREFIX,
    RECORDS,
    STATE_FILE,
    TARGET,
    UNIT_HEADER,
    UNITS,
    is_model_unit,
    socket_name,
    unit_name,
    wanted_by,
)
from .._contract.records import (
    MARKER,
    LoadRecord,
    StartRecord,
    features_mark,
    finished_work,
    read_load_record,
    read_start_record,
)
from .._contract.recovery import Loaded, load_state
from .._contract.run_folder import RunFolder
from .._contract.survey import ANY_UNIT, UnitFacts
from .._contract.unit_files import launch_in
from .._system import systemd
from .._system.files import read_text

_PROPERTIES = ("ActiveState", "SubState", "StatusText", "NeedDaemonReload", "DropInPaths", "Job")


def units(state_text: str) -> dict[str, UnitFacts]:
    """Every unit file with a name like ours, whoever wrote it."""
    folder = Path(UNITS)
    patterns = ("llm-*.service", "llm-*.socket", "gpulab-*.service", "gpulab-*.socket", "gpulab-*.timer", TARGET)
    texts = {p.name: read_text(p) for pattern in patterns for p in sorted(folder.glob(pattern)) if "@" not in p.name}
    shown = systemd.show(list(texts) if systemd.is_init() else [], *_PROPERTIES)
    unmarked = [name for name, text in texts.items() if not text.startswith(UNIT_HEADER)]
    recorded = set(map(unit_name, load_state(state_text, {}, "").state.models)) if unmarked else set()
    return {
        name: {
            "text": text,
            # An edit may drop the header.
            "ours": text.startswith(UNIT_HEADER) or NOTE_PREFIX in text or bool(text and name in recorded),
            "enabled": (folder / f"{wanted_by(name)}.wants" / name).is_symlink(),
            "state": _state(properties, is_always_on=is_model_unit(name) and socket_name(name) not in texts),
            "reload_pending": properties.get("NeedDaemonReload") == "yes",
            "drop_ins": [path for path in properties.get("DropInPaths", "").split() if f"/{name}.d/" in path],
            "features": _shown_features(text, started),
            "p2p_off": started.p2p_off,
            "is_lent": properties.get("ActiveState") == "active" and properties.get("StatusText", "").startswith(LENT),
            "load_failed": os.path.exists(RunFolder.of(name).failure_file),
        }
        for name, text in texts.items()
        for properties, started in [(shown.get(name, {}), start_record(name))]
    }


def _shown_features(text: str, started: StartRecord) -> list[str] | None:
    options = launch.options if (launch := launch_in(text)) else {}
    parsers, fallback = (next(iter(options.get(name, ())), None) for name in ("parsers", "reasoning-fallback"))
    return (
        started.features
        if started.features_for == features_mark(options.get("feature", []), parsers, fallback)
        else None
    )


def features(unit: UnitFacts | None) -> list[str]:
    """Those that its last start has shown, or else those that its unit promises."""
    if not unit or not (launch := launch_in(unit["text"])):
        return []
    return launch.options.get("feature", []) if unit["features"] is None else unit["features"]


def state_and_units() -> tuple[Loaded, dict[str, UnitFacts]]:
    text = read_text(Path(STATE_FILE))
    found = units(text)
    return load_state(text, found, platform.node()), found


def start_record(unit: str) -> StartRecord:
    return read_start_record(Path(RECORDS, unit.rpartition(".")[0]))


def load_record(unit: str) -> LoadRecord:
    return read_load_record(Path(RECORDS, unit.rpartition(".")[0]))


def _state(properties: dict[str, str], *, is_always_on: bool) -> Literal["running", "starting", "stopped", "failed"]:
    said, state = properties.get("StatusText", ""), properties.get("ActiveState", "inactive")
    if state == "active" and is_always_on and is_returning(said):
        state = "activating"
    waits = state == "activating" and said.startswith(WAITING)
    # Between two attempts a unit is inactive, with a job that waits for the units before it.
    queued = properties.get("ActiveState") == "inactive" and properties.get("Job")
    if waits or queued or properties.get("SubState", "").startswith("auto-restart"):
        return "failed"
    if state in ("active", "activating"):
        return "running" if state == "active" else "starting"
    return "stopped" if state == "inactive" else "failed"


def jobs() -> dict[str, bool]:
    """By the folder of each job that has not been seen to finish, whether it runs."""
    units = {str(folder): f"gpulab-job-{folder.name}.service" for folder in sorted(Path(JOBS).glob("*"))}
    shown = systemd.show(list(units.values()) if systemd.is_init() else [], "ActiveState")
    return {folder: shown.get(unit, {}).get("ActiveState") == "active" for folder, unit in units.items()}


def keys(wanted_digests: dict[str, str]) -> dict[str, bool] | None:
    """For each unit with a key file, whether that is as wanted. None where only root could tell."""
    try:
        digests = {name: hashlib.sha256(Path(KEYS, name).read_bytes()).hexdigest() for name in os.listdir(KEYS)}
    except FileNotFoundError:
        return {}
    except PermissionError:
        return None
    return {name: digest == wanted_digests.get(name, wanted_digests.get(ANY_UNIT)) for name, digest in digests.items()}


def finished_folders(*parents: Path) -> list[str]:
    folders = (marker.parent for parent in parents for marker in parent.glob(f"*/{MARKER}"))
    return sorted(str(folder) for folder in folders if finished_work(folder))
