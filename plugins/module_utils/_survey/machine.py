"""The operating system, memory, disks and ports."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .._contract.machine import machine_identity
from .._contract.memory import total_ram
from .._contract.paths import FABRIC_MANAGER, PYTHON
from .._contract.survey import DiskFacts, MachineFacts
from .._gpu import kernel, libraries
from .._system import systemd
from .._system.files import read_fields, read_text
from .._system.tcp import LISTEN, tcp_sockets
from . import system


def describe() -> MachineFacts:
    version = _systemd_version()
    fabric_manager = None
    if version and kernel.has_nvswitch(Path("/")):
        fabric_manager = systemd.show([FABRIC_MANAGER], "ActiveState")[FABRIC_MANAGER]["ActiveState"]
    return {
        "os": system.name(),
        "architecture": platform.machine(),
        "glibc": platform.libc_ver()[1] or None,
        "systemd": version,
        "apt": bool(shutil.which("apt-get")),
        "python": os.path.basename(os.path.realpath(PYTHON)) if os.path.exists(PYTHON) else None,
        "root": os.geteuid() == 0,
        "ram": total_ram(),
        "cpu_features": read_fields(Path("/proc/cpuinfo"), ":").get("flags", "").split(),
        "fabric_manager": fabric_manager,
        "user_namespaces": read_text(Path("/proc/sys/user/max_user_namespaces")).strip() not in ("", "0"),
        "cores": os.cpu_count() or 1,
        "toolkit_folders": toolkit_folders(Path("/usr/local")),
        "lacks_verbs": any(Path("/dev/infiniband").glob("uverbs*")) and not libraries.loads("libibverbs.so.1"),
        "distribution": system.key(),
        "identity": machine_identity(),
        "enforces_selinux": read_text(Path("/sys/fs/selinux/enforce")).strip() == "1",
    }


def toolkit_folders(parent: Path) -> list[str]:
    """Not those that are links to the system's own, as people make them for Debian's toolkit."""
    found = {path.resolve() for name in ("bin", "include") for path in parent.glob(f"cuda*/{name}")}
    return sorted(str(path) for path in found if "cuda" in str(path).lower())


def _systemd_version() -> int | None:
    if not systemd.is_init() or not shutil.which("systemctl"):
        return None
    match = re.search(r"\d+", subprocess.run(["systemctl", "--version"], capture_output=True, text=True).stdout)
    return int(match[0]) if match else None


def missing_packages() -> list[str]:
    """Those that the first install needs; all else comes with our own toolchain."""
    found = system.distribution()
    missing = ["ca-certificates"] if found.ca_bundle and not os.path.exists(found.ca_bundle) else []
    if os.path.exists(PYTHON) and not _has_ensurepip():
        missing.append(found.venv_package or "python3-pip")
    return missing


def _has_ensurepip() -> bool:
    """Importing it takes long, and so does starting another Python."""
    if sys.executable == PYTHON:
        return bool(importlib.util.find_spec("ensurepip"))
    search = "import importlib.util; assert importlib.util.find_spec('ensurepip')"
    return not subprocess.run([PYTHON, "-IS", "-c", search], capture_output=True).returncode


def disk(path: str) -> DiskFacts:
    """Of the file system that holds the path, or would."""
    existing = next(part for part in [Path(path), *Path(path).parents] if os.path.exists(part))
    return {"device": existing.stat().st_dev, "free": shutil.disk_usage(existing).free}


def mount_points() -> list[str]:
    fields = (line.split(" ") for line in read_text(Path("/proc/self/mounts")).split("\n") if line)
    return sorted({re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field[1]) for field in fields} - {"/"})


def listening_ports() -> list[int]:
    return sorted({entry.port for entry in tcp_sockets() if entry.state == LISTEN})
