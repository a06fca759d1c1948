"""One build in the controller's cache: `NAME/glibc-VERSION-SHA256.tar.gz`.

NAME holds the hash of the build's inputs, among them the source, compilers, architectures and CPU features.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from ...module_utils._contract.paths import SHARED_BUILD
from ...module_utils._system.files import sha256_of
from .._install.jobs import Upload
from .._types.variant import version_numbers

_ENTRY = re.compile(r"glibc-([\d.]+)-([0-9a-f]{64})\.tar\.gz")


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpulab/builds")


def find_build(folder: Path, glibc: str, say: Callable[[str], None]) -> Upload | None:
    """What was built on a newer glibc may not run on an older one."""
    for path in sorted(folder.iterdir()):
        if (entry := _ENTRY.fullmatch(path.name)) and version_numbers(entry[1]) <= version_numbers(glibc):
            if sha256_of(path) == entry[2]:
                return Upload(str(path), SHARED_BUILD, entry[2], path.stat().st_size)
            say(f"{path} does not match its checksum, and is deleted.")
            path.unlink()
    return None


def keep_build(folder: Path, glibc: str, sha256: str, fetch_to: Callable[[Path], None]) -> None:
    partial = folder / "partial"
    try:
        fetch_to(partial)
        if sha256_of(partial) != sha256:
            raise OSError("it was damaged on the way")
        partial.rename(folder / f"glibc-{glibc}-{sha256}.tar.gz")
    finally:
        partial.unlink(missing_ok=True)
