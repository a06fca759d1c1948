"""Files between the controller and a job. They pass through a staging folder that belongs to the user who logs in."""

from __future__ import annotations

import errno
import os
import pwd
import subprocess
from pathlib import Path

from .._contract.paths import SHARED_BUILD, STAGING, staged_name
from .._contract.records import MARKER
from .._system.files import sha256_of


def _staging(folder: Path, login: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != 0:  # it may lie in someone's hub cache
        raise OSError(errno.EEXIST, "It is there already, and is not ours. Delete it")
    staging = folder / STAGING
    staging.mkdir(exist_ok=True)
    staging.chmod(0o700)
    os.chown(staging, login, -1)
    return staging


def take_in(folder: Path, uploads: dict[str, str], login: int, owner: str) -> list[str]:
    """Give each whole file in the staging folder its name. Returns the names that are still to be sent."""
    staging, account, lacking = _staging(folder, login), pwd.getpwnam(owner), []
    for name, sha256 in uploads.items():
        path, sent = folder / name, staging / staged_name(name)
        if sha256_of(path) == sha256:
            continue
        if sent.is_symlink() or sha256_of(sent) != sha256:
            lacking.append(name)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        sent.chmod(0o644)
        os.chown(sent, account.pw_uid, account.pw_gid)
        sent.replace(path)
        for parent in list(Path(name).parents)[:-1]:
            os.chown(folder / parent, account.pw_uid, account.pw_gid, follow_symlinks=False)
    return lacking


def pack(folder: Path, build: Path, login: int) -> str:
    """Lay a finished build in the staging folder. Returns its SHA-256."""
    archive = _staging(folder, login) / SHARED_BUILD
    archive.unlink(missing_ok=True)
    argv = ["tar", "--create", "--gzip", f"--exclude=./{MARKER}", "-f", str(archive), "-C", str(build), "."]
    subprocess.run(argv, check=True, capture_output=True, text=True)
    return sha256_of(archive) or ""
