"""Whether the service account, which may not exist yet, could read a model from inside its unit."""

from __future__ import annotations

import os
import pwd
import stat
import struct
from pathlib import Path
from typing import Iterable, NamedTuple

from .._contract.paths import is_hidden

_READ, _WRITE, _SEARCH = 4, 2, 1
_ACL_USER, _ACL_OWNING_GROUP, _ACL_GROUP = 2, 4, 8


class Account(NamedTuple):
    name: str
    uid: int | None
    groups: frozenset[int]

    @classmethod
    def named(cls, name: str) -> Account:
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            return cls(name, None, frozenset())
        return cls(name, entry.pw_uid, frozenset(os.getgrouplist(name, entry.pw_gid)))

    def may(self, path: Path, wanted: int) -> bool:
        """The kernel's own order: owner, named user, groups, others."""
        status = path.stat()
        if status.st_uid == self.uid:
            return status.st_mode >> 6 & wanted == wanted
        mask = status.st_mode >> 3  # with an ACL, the group bits are its mask
        entries = _acl(path) or [(_ACL_OWNING_GROUP, mask, 0)]
        granted = [bits for tag, bits, who in entries if tag == _ACL_USER and who == self.uid] or [
            bits
            for tag, bits, who in entries
            if (tag == _ACL_GROUP and who in self.groups) or (tag == _ACL_OWNING_GROUP and status.st_gid in self.groups)
        ]
        return any(bits & mask & wanted == wanted for bits in granted) if granted else status.st_mode & wanted == wanted


def _acl(path: Path) -> list[tuple[int, int, int]]:
    try:
        return list(struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:]))
    except (OSError, AttributeError):  # AttributeError: not Linux
        return []


def binds_for(folder: Path, names: Iterable[str], *, whole_folder: bool) -> list[str]:
    """What a unit must have bound to see these files, and the files that their links lead to."""
    paths = [folder / name for name in names]
    if whole_folder:
        needed = [folder, *(path.resolve() for path in paths if folder not in path.resolve().parents)]
    else:  # a file's bind follows its link, so the target counts only where the link itself is in plain sight
        needed = [path if is_hidden(str(path)) else path.resolve() for path in paths]
    return sorted({str(path) for path in needed if is_hidden(str(path))})


def obstacle(account: Account, folder: Path, names: Iterable[str], *, whole_folder: bool) -> str | None:
    """Why the account cannot read the files, with the fix. Folders above a bind do not count."""
    files = [folder / name for name in names]
    folders = {parent for path in files for parent in [*path.parents, *path.resolve().parents]}
    needs = [(path, _SEARCH) for path in sorted(folders) if not is_hidden(str(path))]
    needs += [(folder, _READ | _SEARCH)] if whole_folder else []
    needs += [(path.resolve(), _READ) for path in files]
    return _first_closed(account, needs)


def closed_store(account: Account, weights_dir: Path, store: Path) -> str | None:
    """Why the account could not reach what we put into this folder, which may be someone's hub cache."""
    above = [folder for folder in reversed(weights_dir.parents) if not is_hidden(str(folder))]
    return _first_closed(account, [(path, _SEARCH) for path in (*above, weights_dir, store) if os.path.isdir(path)])


def can_create(account: Account, path: Path) -> bool:
    return account.may(next(filter(os.path.exists, path.parents)), _WRITE | _SEARCH)


def other_owner(folder: Path) -> str | None:
    """A folder at or above this one that is not root's. Its owner can swap all that lies below it."""
    paths = filter(os.path.exists, [folder, *folder.parents])
    return next((str(path) for path in paths if path.stat().st_uid != 0), None)


def _first_closed(account: Account, needs: Iterable[tuple[Path, int]]) -> str | None:
    for path, wanted in needs:
        if not account.may(path, wanted):
            letters = {_READ: "r", _SEARCH: "x"}.get(wanted, "rx")
            return (
                f"The service account {account.name} cannot {'enter' if wanted == _SEARCH else 'read'} {path} "
                f"({stat.filemode(path.stat().st_mode)}). Run `chmod o+{letters}` on it, or grant that with setfacl."
            )
    return None
