"""The drivers that a source has, and the packages of each that computing needs."""

from __future__ import annotations

import re
from typing import Collection, Iterator, Mapping, NamedTuple

from .._contract.distributions import DRIVER_SOURCES
from .._gpu.diagnosis import branch
from .._gpu.modules import numbers
from .cards import OPEN, PROPRIETARY

DISTRIBUTION, NVIDIA = SOURCES = DRIVER_SOURCES
Versions = Mapping[str, Collection[str]]  # the driver versions of each package, and "" for one that has another kind

# By family and source: the proprietary modules, the open ones, and the rest. {} is the branch.
_PACKAGES = {
    ("debian", DISTRIBUTION): [("nvidia-kernel-dkms", "nvidia-open-kernel-dkms", "nvidia-smi libcuda1")],
    ("debian", NVIDIA): [
        ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms", "nvidia-driver-cuda"),
        ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms", "nvidia-smi libcuda1"),
    ],
    ("ubuntu", DISTRIBUTION): [
        ("nvidia-headless-{}-server", "nvidia-headless-{}-server-open", "nvidia-utils-{}-server")
    ],
    ("ubuntu", NVIDIA): [
        ("nvidia-dkms-{}", "nvidia-dkms-{}-open", "libnvidia-compute-{}"),
        ("nvidia-dkms", "nvidia-dkms-open", "libnvidia-compute"),
    ],
    ("rhel", NVIDIA): [("kmod-nvidia-latest-dkms", "kmod-nvidia-open-dkms", "nvidia-driver-cuda")],
}
_IF_THERE = ("nvidia-utils-{}", "nvidia-modprobe")  # NVIDIA's packages for Ubuntu may not bring these
_FABRIC_MANAGERS = ("nvidia-fabricmanager-{}", "nvidia-fabricmanager", "nvidia-fabric-manager")
DRIVER_PACKAGE = re.compile(r"nvidia|^(lib)?cuda|^libnv(cuvid|optix|sdm)|^libxnvctrl|^glx-|^update-glx")


class DriverCandidate(NamedTuple):
    source: str | None  # None for the installed driver, which no source may have any more
    version: str
    modules: str
    packages: tuple[str, ...] = ()
    fabric_manager: str | None = None

    @property
    def branch(self) -> int:
        return branch(self.version)

    def __str__(self) -> str:
        return f"{self.version} with the {self.modules} modules"


def driver_version(package_version: str) -> str:
    match = re.match(r"(?:\d+:)?([3-9]\d\d(?:\.\d+){1,2})(?!\.?\d)", package_version)
    return match[1] if match else ""


def candidates_of(family: str, source: str, versions: Versions) -> Iterator[DriverCandidate]:
    """The newest first. A package that only leads to another branch has that branch's version, and is passed over."""
    for version in sorted({one for found in versions.values() for one in found} - {""}, key=numbers, reverse=True):

        def there(*patterns: str, version: str = version) -> list[str]:
            names = (pattern.format(branch(version)) for pattern in patterns)
            return [name for name in names if version in versions.get(name, ())]

        for position, modules in enumerate((PROPRIETARY, OPEN)):
            wanted = ([one[position], *one[2].split()] for one in _PACKAGES.get((family, source), ()))
            if packages := next((there(*names) for names in wanted if len(there(*names)) == len(names)), None):
                packages += there(*_IF_THERE) if (family, source) == ("ubuntu", NVIDIA) else []
                yield DriverCandidate(
                    source, version, modules, tuple(packages), next(iter(there(*_FABRIC_MANAGERS)), None)
                )
