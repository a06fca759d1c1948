"""What `driver` would do on this host. Nothing changes here."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._gpu import kernel
from .._gpu.modules import module_of
from .._system.files import read_text
from . import facts
from .candidates import DRIVER_PACKAGE, SOURCES, DriverCandidate, candidates_of, driver_version
from .cards import OPEN, PROPRIETARY
from .choice import DriverError, Hardware, Requirements, check_possible, choose
from .manager import HEADER, Failed, Files, PackageManager, Transaction

NOUVEAU = "/etc/modprobe.d/gpulab-nouveau.conf"
_KERNEL_MODULES = re.compile(r"nvidia.*dkms|^kmod-nvidia|^linux-modules-nvidia")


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
    return DriverCandidate(
        None, version, OPEN if any("open" in name for name in modules) else PROPRIETARY, (), next(fabric, None)
    )


def plan_driver(manager: PackageManager, hardware: Hardware, requirements: Requirements) -> DriverPlan:
    facts.check_not_from_installer()
    check_possible(hardware, requirements)
    distribution, release, present = manager.distribution, facts.next_kernel(), manager.installed()
    sources = manager.read_sources([requirements.source] if requirements.source else SOURCES)
    candidates = [
        one for source, versions in sources.items() for one in candidates_of(distribution.family, source, versions)
    ]
    installed, on_disk = _installed(present), module_of(release)
    headers = manager.headers_for(release)
    tried: dict[DriverCandidate, tuple[list[str], Transaction]] = {}

    def has_module(candidate: DriverCandidate) -> bool:
        return on_disk == (candidate.version, candidate.modules == OPEN)

    def cannot_install(candidate: DriverCandidate) -> str | None:
        """A driver that works is kept in whichever packages it came."""
        is_there = bool(installed and installed[1:3] == candidate[1:3] and has_module(candidate))
        packages = [] if is_there else [*candidate.packages, *headers]
        if hardware.has_nvswitch and not (is_there and installed and installed.fabric_manager):
            packages += filter(None, [candidate.fabric_manager])
        try:
            tried[candidate] = packages, manager.simulate(candidate, packages) if packages else Transaction({}, [])
        except Failed as failure:
            return str(failure)
        return _objection(candidate, tried[candidate][1])

    try:
        candidate, reasons = choose(candidates, installed, hardware, requirements, cannot_install)
    except DriverError as refusal:
        raise DriverError(" ".join([str(refusal), *dict.fromkeys(manager.notes)])) from None
    if not has_module(candidate):
        facts.check_secure_boot(distribution)
        if not (headers or facts.has_headers(release)):
            raise DriverError(
                f"No source has the headers of kernel {release}, which will boot next, so no module can be built for "
                "it. Upgrade the kernel, or install its headers."
            )
    if candidate not in tried and (why := not has_module(candidate) and cannot_install(candidate)):
        raise DriverError(f"The headers of kernel {release} cannot be installed: {why}.")
    packages, transaction = tried.get(candidate, ([], Transaction({}, [])))
    files: Files = {**manager.files(candidate), NOUVEAU: f"{HEADER}blacklist nouveau\nblacklist nova_core\n"}
    changed = {path: text for path, text in files.items() if read_text(Path(path)) != (text or "")}
    plan = DriverPlan(candidate, reasons, release, packages, transaction, changed, facts.loaded())
    return replace(plan, builds=not has_module(candidate), notes=list(dict.fromkeys(manager.notes)))


def _objection(candidate: DriverCandidate, transaction: Transaction) -> str | None:
    if others := [name for name in transaction.removes if not DRIVER_PACKAGE.search(name)]:
        return f"it would remove {', '.join(others[:5])}"
    for name, version in transaction.installs.items():
        if _KERNEL_MODULES.search(name) and driver_version(version) not in ("", candidate.version):
            return f"it would bring {name} {version}"
    return None
