"""What `driver` would do on this host. Nothing changes here."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping

from .._gpu import kernel
from .._gpu.modules import module_of
from . import facts
from .candidates import (
    DRIVER_PACKAGE,
    SERVER,
    SOURCES,
    DriverCandidate,
    Versions,
    candidates_of,
    driver_version,
    has_prebuilt_modules,
)
from .cards import OPEN, PROPRIETARY
from .choice import DriverError, Hardware, Requirements, check_possible, choose
from .desktop import counterparts, lost
from .manager import HEADER, Failed, Files, PackageManager, Transaction, read_file

NOUVEAU = "/etc/modprobe.d/gpulab-nouveau.conf"
_KERNEL_MODULES = re.compile(r"nvidia(?!.*no-dkms).*dkms|^kmod-nvidia|^linux-modules-nvidia")


@dataclass(frozen=True)
class DriverPlan:
    candidate: DriverCandidate
    reasons: list[str]
    kernel: str
    packages: list[str]  # to name to the package manager
    transaction: Transaction
    files: Files  # those that change
    loaded: DriverCandidate | None
    builds: bool = False  # the kernel that will boot lacks this driver's module
    notes: list[str] = field(default_factory=list)
    repairs: Files = field(default_factory=dict)  # for the installed driver, if it has to stay for now

    @property
    def changes(self) -> bool:
        return bool(self.files or self.transaction.installs or self.builds)

    @property
    def needs_reboot(self) -> bool:
        return not self.loaded or (self.loaded.version, self.loaded.modules) != (
            self.candidate.version,
            self.candidate.modules,
        )

    @property
    def is_upgrade(self) -> bool:
        """A loaded driver is replaced, so no model can start until the reboot."""
        return bool(self.loaded and self.needs_reboot)


def _installed(packages: dict[str, str]) -> DriverCandidate | None:
    modules, version = list(filter(_KERNEL_MODULES.search, packages)), kernel.library_version(Path("/"))
    if not (modules and version):
        return None
    fabric = (name for name, one in packages.items() if "fabric" in name and driver_version(one) == version)
    kind, is_prebuilt = OPEN if any("open" in name for name in modules) else PROPRIETARY, has_prebuilt_modules(packages)
    return DriverCandidate(None, version, kind, (), next(fabric, None), is_prebuilt)


def _candidates(
    family: str, sources: Mapping[str, Versions], present: Mapping[str, str], *, prebuilt: bool
) -> list[DriverCandidate]:
    """An Ubuntu host stays with the series that it has."""
    series = "" if any(re.fullmatch(r"libnvidia-compute-\d+", name) for name in present) else SERVER
    kernels = (re.fullmatch(r"linux-image-((?!unsigned|extra)[a-z].*)", name) for name in present)
    flavours = [match[1] for match in kernels if match and prebuilt]
    return [
        one for name, versions in sources.items() for one in candidates_of(family, name, versions, series, flavours)
    ]


def plan_driver(manager: PackageManager, hardware: Hardware, requirements: Requirements) -> DriverPlan:
    facts.check_not_from_installer()
    check_possible(hardware, requirements)
    distribution, release, present = manager.distribution, facts.next_kernel(), manager.installed()
    sources = manager.read_sources([requirements.source] if requirements.source else SOURCES)
    installed, on_disk, unsigned = _installed(present), module_of(release), facts.secure_boot_obstacle(distribution)
    prebuilt = bool(unsigned or (installed and installed.is_prebuilt))
    candidates = _candidates(distribution.family, sources, present, prebuilt=prebuilt)
    headers = manager.headers_for(release)
    tried: dict[DriverCandidate, tuple[list[str], Transaction]] = {}

    def has_module(candidate: DriverCandidate) -> bool:
        return on_disk == (candidate.version, candidate.modules == OPEN)

    def is_there(candidate: DriverCandidate) -> bool:
        return bool(installed and installed[1:3] == candidate[1:3] and has_module(candidate))

    def cannot_install(candidate: DriverCandidate) -> str | None:
        """A driver that works is kept in whichever packages it came."""
        if unsigned and not (candidate.is_prebuilt or has_module(candidate)):
            return "Secure Boot would not load its modules"
        packages = [] if is_there(candidate) else [*candidate.packages, *(() if candidate.is_prebuilt else headers)]
        if hardware.has_nvswitch and not (is_there(candidate) and installed and installed.fabric_manager):
            packages += filter(None, [candidate.fabric_manager])
        packages += manager.needs()
        try:
            transaction = manager.simulate(candidate, packages) if packages else Transaction({}, [])
            if more := list(counterparts(transaction.removes, candidate, sources.get(candidate.source or "", {}))):
                transaction = manager.simulate(candidate, packages := list(dict.fromkeys([*packages, *more])))
        except Failed as failure:
            return str(failure)
        tried[candidate] = packages, transaction
        return _objection(candidate, transaction)

    try:
        candidate, reasons = choose(candidates, installed, hardware, requirements, cannot_install)
    except DriverError as refusal:
        raise DriverError(
            " ".join([str(refusal), *([f"{unsigned}."] if unsigned else []), *dict.fromkeys(manager.notes)])
        ) from None
    builds = not (has_module(candidate) or candidate.is_prebuilt)
    if builds and unsigned:
        raise DriverError(f"{unsigned}.")
    if builds and not (headers or facts.has_headers(release)):
        raise DriverError(
            f"No source has the headers of kernel {release}, which will boot next, so no module can be built for "
            "it. Upgrade the kernel, or install its headers."
        )
    if candidate not in tried and (why := cannot_install(candidate)):
        raise DriverError(f"What driver {candidate.version} lacks for kernel {release} cannot be installed: {why}.")
    packages, transaction = tried[candidate]
    if installed and is_there(candidate):
        candidate = candidate._replace(is_prebuilt=installed.is_prebuilt)
    files: Files = {**manager.files(candidate), NOUVEAU: f"{HEADER}blacklist nouveau\nblacklist nova_core\n"}
    plan = DriverPlan(candidate, reasons, release, packages, transaction, _changed(files), facts.loaded())
    repairs = _changed(manager.files(installed)) if installed and manager.outdated_pin() else {}
    return replace(plan, builds=not has_module(candidate), notes=list(dict.fromkeys(manager.notes)), repairs=repairs)


def _changed(files: Files) -> Files:
    return {path: text for path, text in files.items() if read_file(path) != (text or "")}


def _objection(candidate: DriverCandidate, transaction: Transaction) -> str | None:
    if others := [name for name in transaction.removes if not DRIVER_PACKAGE.search(name)]:
        return f"it would remove {', '.join(others[:5])}"
    if graphics := lost(transaction):
        return f"it has nothing in place of {', '.join(graphics[:5])}"
    if "kernel-core" in transaction.installs and "kernel-modules" not in transaction.installs:
        return "it would bring a new kernel without its modules. Upgrade the kernel first"
    for name, version in transaction.installs.items():
        if _KERNEL_MODULES.search(name) and driver_version(version) not in ("", candidate.version):
            return f"it would bring {name} {version}"
    return None
