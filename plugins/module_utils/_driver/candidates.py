"""The drivers that a source has, and the packages of each that computing needs."""

from __future__ import annotations

import re
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

from .._contract.distributions import DRIVER_SOURCES
from .._gpu.diagnosis import branch
from .._gpu.modules import numbers
from .cards import OPEN, PROPRIETARY

DISTRIBUTION, NVIDIA = SOURCES = DRIVER_SOURCES
SERVER = "-server"  # in the names of one of Ubuntu's two series of drivers. The other has nothing there
Versions = Mapping[str, Collection[str]]  # the driver versions of each package, and "" for one that has another kind

# By family and source: the proprietary modules, the open ones, and the rest. {} is the branch.
_PACKAGES = {
    ("debian", DISTRIBUTION): [("nvidia-kernel-dkms", "nvidia-open-kernel-dkms", "nvidia-smi libcuda1")],
    ("debian", NVIDIA): [
        ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms", "nvidia-driver-cuda"),
        ("nvidia-kernel-dkms", "nvidia-kernel-open-dkms", "nvidia-smi libcuda1"),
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
    is_prebuilt: bool = False  # its modules come signed with the kernel's, and need no DKMS

    @property
    def branch(self) -> int:
        return branch(self.version)

    def __str__(self) -> str:
        return f"{self.version} with the {self.modules} modules"


def driver_version(package_version: str) -> str:
    match = re.match(r"(?:\d+:)?([3-9]\d\d(?:\.\d+){1,2})(?!\.?\d)", package_version)
    return match[1] if match else ""


def has_prebuilt_modules(installed: Collection[str]) -> bool:
    """Ubuntu's, and no DKMS that could stand in for them."""
    has_dkms = any(name.startswith("nvidia-dkms") for name in installed)
    return not has_dkms and any(name.startswith("linux-modules-nvidia") for name in installed)


def _ubuntus(series: str, flavours: Sequence[str]) -> list[tuple[str, str, str]]:
    headless = f"nvidia-headless{'-no-dkms' if flavours else ''}-{{}}{series}"
    return [(headless, f"{headless}-open", f"nvidia-utils-{{}}{series}")]


def candidates_of(
    family: str, source: str, versions: Versions, series: str = SERVER, flavours: Sequence[str] = ()
) -> Iterator[DriverCandidate]:
    """The newest first. A package that only leads to another branch has that branch's version, and is passed over.

    The rest is for Ubuntu's own. With the `flavours` of a host's kernels, their prebuilt modules are taken.
    """
    is_ubuntus = (family, source) == ("ubuntu", DISTRIBUTION)
    layouts = _ubuntus(series, flavours) if is_ubuntus else _PACKAGES.get((family, source), [])
    for version in sorted({one for found in versions.values() for one in found} - {""}, key=numbers, reverse=True):

        def there(*patterns: str, version: str = version) -> list[str]:
            names = (pattern.format(branch(version)) for pattern in patterns)
            return [name for name in names if version in versions.get(name, ())]

        for position, modules in enumerate((PROPRIETARY, OPEN)):
            wanted = ([one[position], *one[2].split()] for one in layouts)
            if packages := next((there(*names) for names in wanted if len(there(*names)) == len(names)), None):
                packages += there(*_IF_THERE) if (family, source) == ("ubuntu", NVIDIA) else []
                stem = f"linux-modules-nvidia-{branch(version)}{series}{'-open' if modules == OPEN else ''}"
                prebuilt = [f"{stem}-{flavour}" for flavour in flavours] if is_ubuntus else []
                if all(name in versions for name in prebuilt):
                    # Or the modules would bring a newer kernel without the rest of its own.
                    packages += [*prebuilt, *(f"linux-image-{flavour}" for flavour in flavours if prebuilt)]
                    fabric_manager = next(iter(there(*_FABRIC_MANAGERS)), None)
                    yield DriverCandidate(source, version, modules, tuple(packages), fabric_manager, bool(prebuilt))
