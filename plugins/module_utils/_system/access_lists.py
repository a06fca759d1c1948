"""POSIX access lists, which a host need not have the tools for."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Collection

_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32


def allow(path: Path, rights: int, *, uids: Collection[int] = (), gids: Collection[int] = (), others: int = 0) -> None:
    """The owner and the named ones get `rights`, as one octal digit."""
    entries = [(_OWNER, rights, -1), *((_USER, rights, uid) for uid in sorted(uids)), (_OWN_GROUP, others, -1)]
    entries += [*((_GROUP, rights, gid) for gid in sorted(gids)), (_MASK, rights, -1), (_OTHERS, others, -1)]
    packed = b"".join(struct.pack("<HHI", tag, bits, number % 2**32) for tag, bits, number in entries)
    os.setxattr(path, "system.posix_acl_access", struct.pack("<I", 2) + packed)
