"""Files between the controller and a job. They pass through a tray that belongs to the user who logs in."""

from __future__ import annotations

import errno
import os
import pwd
import subprocess
from pathlib import Path

from ._files import MARKER, sha256_of
from ._paths import SHARED_BUILD, TRAY, name_in_tray


def _tray(folder: Path, login: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != 0:  # it may lie in someone's hub cache
        raise OSError(errno.EEXIST, "It is there already, and is not ours. Delete it")
    tray = folder / TRAY
    tray.mkdir(exist_ok=True)
    tray.chmod(0o700)
    os.chown(tray, login, -1)
    return tray


def take_in(folder: Path, parcels: dict[str, str], login: int, owner: str) -> list[str]:
    """Give each whole file in the tray its name. Returns the names that are still to be sent."""
    tray, account, lacking = _tray(folder, login), pwd.getpwnam(owner), []
    for name, sha256 in parcels.items():
        path, sent = folder / name, tray / name_in_tray(name)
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
    """Lay a finished build in the tray. Returns its SHA-256."""
    archive = _tray(folder, login) / SHARED_BUILD
    archive.unlink(missing_ok=True)
    argv = ["tar", "--create", "--gzip", f"--exclude=./{MARKER}", "-f", str(archive), "-C", str(build), "."]
    subprocess.run(argv, check=True, capture_output=True, text=True)
    return sha256_of(archive) or ""
