"""A driver that comes in packages, as root on a test host: `prepare LAB`, `build VERSION KIND`, `load` and `refresh`.

A module is a text file, and loading it at boot writes what the NVML stub reads. No kernel module is involved.
"""

import subprocess
import sys
from pathlib import Path

from . import hardware
from .install import program
from .kernel import FOLDER, LIBRARIES

KERNEL = "99.0-simulated"
_KERNELS, _MODULE, _LOADED = Path("/lib/modules"), "nvidia.txt", FOLDER / "driver/nvidia/version"
_UNIT = """[Unit]
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
WorkingDirectory=/opt/simulation
ExecStart=python3 -B -m simulation.packaged_driver load
[Install]
WantedBy=sysinit.target
"""


def prepare(lab: str) -> None:
    """Takes away the driver that `install` has simulated."""
    for path in [*LIBRARIES.glob("libnvidia-ml.*"), LIBRARIES / "libcuda.so.1", _LOADED, FOLDER / "cards"]:
        path.unlink()
    subprocess.run(["ldconfig"], check=True)
    (FOLDER / "lab").write_text(lab)
    (_KERNELS / KERNEL / "kernel").mkdir(parents=True)
    program("/usr/local/sbin/modinfo", '#!/bin/sh\ncat "/lib/modules/$2/nvidia.txt"\n')
    Path("/etc/systemd/system/simulated-module.service").write_text(_UNIT)
    subprocess.run(["systemctl", "enable", "--quiet", "simulated-module"], check=True)


def build(version: str, kind: str) -> None:
    for headers in () if (FOLDER / f"no-build-{version}").exists() else _KERNELS.glob("99.*/build"):
        headers.with_name(_MODULE).write_text(module_text(version, kind))


def module_text(version: str, kind: str) -> str:
    return f"version: {version}\nlicense: {'Dual MIT/GPL' if kind == 'open' else 'NVIDIA'}\n"


def load() -> None:
    for path in (_LOADED, FOLDER / "cards"):
        path.unlink(missing_ok=True)
    module = max(_KERNELS.glob("99.*-generic/kernel"), default=_KERNELS / KERNEL / "kernel").with_name(_MODULE)
    if module.exists():
        text = module.read_text()
        kind = "Open Kernel Module for x86_64" if "MIT" in text else "x86_64 Kernel Module"
        _LOADED.write_text(f"NVRM version: NVIDIA UNIX {kind}  {text.split()[1]}  Mon\n")
        refresh()


def refresh() -> None:
    """A library of another version than the loaded module's is refused."""
    if _LOADED.exists():
        version, is_open = _LOADED.read_text().split()[-2], "Open" in _LOADED.read_text()
        takes_volta = version < "590" and not is_open
        cards = [
            one for one in hardware.LABS[(FOLDER / "lab").read_text()] if takes_volta or one.kind.capability > "7.2"
        ]
        matches = (LIBRARIES / f"libnvidia-ml.so.{version}").exists()
        (FOLDER / "cards").write_text(hardware.render(cards, version, 0 if matches else 18))


if __name__ == "__main__":
    {"prepare": prepare, "build": build, "load": load, "refresh": refresh}[sys.argv[1]](*sys.argv[2:])
