"""What a run asks of a host about its runtime, its state, its keys, its jobs and its units."""

from __future__ import annotations

import base64
import grp
import hashlib
import io
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Dict, Mapping, Sequence

from .._contract.job import JobSpec
from .._contract.locks import host_lock
from .._contract.paths import DAMAGED_STATE, NEEDRESTART, PYTHON, STATE_FILE
from .._contract.recovery import load_state
from .._survey.containers import keep_cards
from .._system.errors import HostError
from .._system.files import read_text, write_whole
from .._system.packages import play_proxies
from . import starts, uploads
from .jobs import JobRunner
from .removal import Removal

Result = Dict[str, Any]
_NO_RESTARTS = """# Managed by gpulab.llm. An update of a library must not restart all replicas and jobs at once.
$nrconf{override_rc}{qr(^(llm|gpulab)-)} = 0;
"""


def install_runtime(folder: str, digest: str, archive: str, check_mode: bool) -> Result:
    """Earlier versions stay: running launchers may still import from them."""
    version, current = Path(folder, digest), Path(folder, "current")
    is_new = current.resolve() != version.resolve() or not (version / "__main__.py").exists()
    if is_new and not check_mode:
        version.parent.mkdir(parents=True, exist_ok=True)
        with host_lock("runtime"), tempfile.TemporaryDirectory(dir=folder) as scratch:
            files, link = Path(scratch, "files"), Path(scratch, "link")
            zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))).extractall(files)
            subprocess.run([PYTHON, "-I", "-m", "compileall", "-q", str(files)], check=True, capture_output=True)
            if not (version / "__main__.py").exists():
                shutil.rmtree(version, ignore_errors=True)
                files.rename(version)
            link.symlink_to(version.name)
            link.rename(current)
    if shutil.which("apt-get") and not check_mode:  # whether or not needrestart is there yet
        Path(NEEDRESTART).parent.mkdir(parents=True, exist_ok=True)
        write_whole(Path(NEEDRESTART), _NO_RESTARTS)
    return {"changed": is_new}


def write_state(text: str, expected: Sequence[str], check_mode: bool) -> Result:
    """`expected` has the SHA-256 of each text that may be there now."""
    if check_mode:
        return {"changed": read_text(Path(STATE_FILE)) != text}
    with host_lock("state"):
        found = read_text(Path(STATE_FILE))
        if hashlib.sha256(found.encode()).hexdigest() not in expected:
            raise HostError("Another run has changed this host meanwhile, so this one stops here. Run it again.")
        if (unreadable := load_state(found, {}, "").unreadable) and unreadable.fault == "damaged":
            write_whole(Path(DAMAGED_STATE), found)
        if found != text:
            write_whole(Path(STATE_FILE), text)
    return {"changed": found != text}


def write_keys(files: Sequence[Mapping[str, str]], check_mode: bool) -> Result:
    for file in () if check_mode else files:
        write_whole(Path(file["path"]), file["text"], int(file["mode"], 8), group=grp.getgrnam(file["group"]).gr_gid)
    return {"changed": True}


def reload_systemd(check_mode: bool, only_prepare: bool = False) -> Result:
    if not check_mode:
        keep_cards()
    if not (check_mode or only_prepare):
        subprocess.run(["systemctl", "daemon-reload"], check=True, capture_output=True)
    return {}


def start_units(units: Sequence[str]) -> Result:
    return {"began": starts.begin(units)}


def watch_units(units: Sequence[str], began: float) -> Result:
    return {"units": starts.watch(units, began, seconds=8)}


def try_job(job: JobSpec) -> Result:
    return dict(zip(("refused", "crash"), JobRunner(job).dry_run()))


def start_job(job: JobSpec, secrets: Mapping[str, str]) -> Result:
    with host_lock("jobs"):
        if (runner := JobRunner(job)).is_due():
            runner.start({**play_proxies(), **secrets})
    return {"job": runner.watch(seconds=1)}


def watch_job(job: JobSpec) -> Result:
    return {"job": JobRunner(job).watch(seconds=8)}


def take_uploads(folder: str, expect: dict[str, str], login: int, owner: str) -> Result:
    return {"lacking": uploads.take_in(Path(folder), expect, login, owner)}


def pack_build(folder: str, build: str, login: int) -> Result:
    return {"sha256": uploads.pack(Path(folder), Path(build), login)}


def clear_uploads(folder: str) -> Result:
    shutil.rmtree(folder, ignore_errors=True)
    return {}


def remove(check_mode: bool, **places: Any) -> Result:
    removal = Removal(**places)
    if not check_mode:
        removal.carry_out()
    gone = [*removal.paths, *(f"the account {name}" for name in removal.accounts)]
    return {"changed": bool(gone), "diff": {"before": "".join(f"{line}\n" for line in gone), "after": ""}}
