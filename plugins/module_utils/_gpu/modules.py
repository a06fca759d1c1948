"""The driver's kernel modules: which flavour is loaded, and what the next boot will load."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from .._contract.files import read_text
from .._contract.survey import ModuleFacts

_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open", "nvidia-tesla")  # Debian renames it


def describe(root: Path, *, healthy: bool) -> ModuleFacts:
    """`on_disk` is null where it is not known, and empty where the next kernel has no module."""
    installed = [path.parent.name for path in root.glob("lib/modules/*/kernel")]
    newest = max([*installed, platform.release()], key=lambda name: list(map(int, re.findall(r"\d+", name))))
    modinfo = shutil.which("modinfo", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    loaded = read_text(root / "proc/driver/nvidia/version")
    found: ModuleFacts = {"open_modules": "Open Kernel Module" in loaded, "next_kernel": newest, "on_disk": None}
    if modinfo and newest in installed and not (healthy and newest == platform.release()):
        runs = (subprocess.run([modinfo, "-k", newest, name], capture_output=True, text=True) for name in _NAMES)
        info = next((run.stdout for run in runs if not run.returncode), "")
        version = re.search(r"^version:\s*(\S+)", info, re.MULTILINE)
        found["on_disk"] = version[1] if version else ""
        found["open_modules"] = found["open_modules"] if loaded else "Dual MIT/GPL" in info
    return found
