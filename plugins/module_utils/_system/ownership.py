"""Gives an account a folder that a job of ours fills. The folders above it may be anyone's, and stay as they are."""

from __future__ import annotations

import os
import pwd
from pathlib import Path


def hand_over(folder: Path, user: str) -> None:
    """With what an earlier account left in it. No link is followed, since that account could have laid one."""
    account = pwd.getpwnam(user)
    folder.mkdir(parents=True, exist_ok=True)
    top = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(top).st_uid == account.pw_uid:
            return
        for _, folders, files, inside in os.fwalk(".", dir_fd=top):
            for name in [*folders, *files]:
                os.chown(name, account.pw_uid, account.pw_gid, dir_fd=inside, follow_symlinks=False)
        os.fchown(top, account.pw_uid, account.pw_gid)  # last, so that an interrupted handover is done again
    finally:
        os.close(top)
