"""The driver's kernel modules: which flavour is loaded, and what the next boot will load."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from .._contract.survey import ModuleFacts
from .._system.files import read_text

_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open", "nvidia-tesla")  # Debian renames it


def numbers(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", version)))


def _modinfo() -> str | None:
    return shutil.which("modinfo", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def module_of(kernel: str) -> tuple[str, bool]:
    """Its version, which is empty if there is none, and whether it is the open one."""
    names = _NAMES if (modinfo := _modinfo()) else ()
    runs = (subprocess.run([str(modinfo), "-k", kernel, name], capture_output=True, text=True) for name in names)
    info = next((run.stdout for run in runs if not run.returncode), "")
    version = re.search(r"^version:\s*(\S+)", info, re.MULTILINE)
    return version[1] if version else "", "Dual MIT/GPL" in info


def describe(root: Path, *, healthy: bool) -> ModuleFacts:
    """`on_disk` is null where it is not known, and empty where the next kernel has no module."""
    installed = [path.parent.name for path in root.glob("lib/modules/*/kernel")]
    newest = max([*installed, platform.release()], key=numbers)
    loaded = read_text(root / "proc/driver/nvidia/version")
    found: ModuleFacts = {"open_modules": "Open Kernel Module" in loaded, "next_kernel": newest, "on_disk": None}
    if _modinfo() and newest in installed and not (healthy and newest == platform.release()):
        found["on_disk"], is_open = module_of(newest)
        found["open_modules"] = found["open_modules"] if loaded else is_open
    return found
