"""Has Python itself load our private modules, since Ansible's loader compiles them anew in every run."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_PRIVATE = tuple(f"{__name__.rpartition('.')[0]}.{folder}._" for folder in ("plugin_utils", "module_utils"))


class _BytecodeFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(_PRIVATE)):
            return None
        file = Path(path[0], f"{name.rpartition('.')[2]}.py")
        return spec_from_file_location(name, file) if file.is_file() else None  # packages stay with Ansible


sys.meta_path.insert(0, _BytecodeFinder())
