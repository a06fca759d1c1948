"""What the kernel knows without NVML. `root` is the file system's root."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .._system.files import read_fields, read_text

_NVIDIA = "0x10de"
_DISPLAY_CLASSES = ("0x0300", "0x0302")
_NVSWITCH_CLASS = "0x0680"
_CONTAINER = re.compile(r"(?:docker|libpod|crio|cri-containerd)[-/]([0-9a-f]{12})[0-9a-f]{52}|lxc\.payload\.([^/\n]+)")


def _nvidia_devices(root: Path, classes: tuple[str, ...]) -> list[Path]:
    return [
        device
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if read_text(device / "vendor").strip() == _NVIDIA and read_text(device / "class").startswith(classes)
    ]


def cards_on_bus(root: Path) -> dict[str, dict[str, Any]]:
    """By PCI address, with whatever the driver has noted. Cards given to virtual machines are left out."""
    cards = {}
    for device in _nvidia_devices(root, _DISPLAY_CLASSES):
        if (device / "driver").resolve().name not in ("vfio-pci", "pci-stub"):
            noted = read_fields(root / "proc/driver/nvidia/gpus" / device.name / "information", ":")
            uuid = noted.get("GPU UUID", "?")
            cards[device.name] = {
                "pci_address": device.name,
                "name": None if noted.get("Model") == "Unknown" else noted.get("Model"),
                "uuid": None if "?" in uuid else uuid,
            }
    return cards


def has_nvswitch(root: Path) -> bool:
    return bool(_nvidia_devices(root, (_NVSWITCH_CLASS,)))


def loaded_driver_version(root: Path) -> str | None:
    match = re.search(r"Kernel Module.*?\s(\d+\.\d+(?:\.\d+)?)\s", read_text(root / "proc/driver/nvidia/version"))
    return match[1] if match else None


def library_version(root: Path) -> str | None:
    for folder in ("usr/lib/*-linux-gnu", "usr/lib64"):
        for library in root.glob(f"{folder}/libnvidia-ml.so.1"):
            if match := re.search(r"\.so\.(\d+\.\d+(?:\.\d+)?)$", library.resolve().name):
                return match[1]
    return None


def describe_process(root: Path, pid: int) -> dict[str, str | None]:
    cgroups = read_text(root / f"proc/{pid}/cgroup")
    # On a hybrid hierarchy only these two lines are sure to hold the unit.
    path = "\n".join(line for line in cgroups.splitlines() if line.startswith("0::") or ":name=systemd:" in line)
    units = re.findall(r"/([^/\n]+\.(?:service|scope))(?=/|$)", path, re.MULTILINE)
    container = _CONTAINER.search(cgroups)
    return {
        "name": read_text(root / f"proc/{pid}/comm").strip() or None,
        "unit": units[-1] if units and not container else None,
        "container": (container[1] or container[2]) if container else None,
    }
