"""The models' key files, which only root and one group can read."""

from __future__ import annotations

import grp
from pathlib import Path
from typing import Any, Mapping, Sequence

from .._system.files import write_whole


def write_keys(files: Sequence[Mapping[str, str]]) -> dict[str, Any]:
    for file in files:
        try:
            write_whole(
                Path(file["path"]), file["text"], int(file["mode"], 8), group=grp.getgrnam(file["group"]).gr_gid
            )
        except OSError as error:
            return {"failed": True, "msg": f"Cannot write {file['path']}: {error.strerror}. Mend that, and run again."}
    return {"changed": True}
