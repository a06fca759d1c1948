"""What `gpulab doctor` sees coming."""

from __future__ import annotations

import contextlib
import re
import shutil
from pathlib import Path
from typing import Iterator

from .._gpu import kernel
from .._gpu.diagnosis import branch
from .._survey import system
from . import facts
from .apt import INSTALL_LINE, Apt
from .candidates import driver_version
from .cards import OPEN
from .dnf import Dnf
from .manager import Failed, PackageManager, attempt

MANAGERS: dict[str, type[PackageManager]] = {"apt": Apt, "dnf": Dnf}
_MODULES = re.compile(r"nvidia.*dkms|^kmod-nvidia|^nvidia-(driver|kernel-source|open)|^cuda-drivers")


def _pending_updates() -> list[tuple[str, str]]:
    """By the lists that the host has, so that it needs neither root nor the network."""
    if shutil.which("apt-get"):
        printed = attempt("apt-get", "--simulate", "dist-upgrade").stdout
        return INSTALL_LINE.findall(printed)
    printed = attempt("dnf", "--cacheonly", "-q", "check-update").stdout if shutil.which("dnf") else ""
    return re.findall(r"(?m)^(\S+)\.\w+\s+(\d\S+)", printed)


def upgrade_warnings() -> Iterator[str]:
    hardware, version = facts.hardware(), kernel.library_version(Path("/"))
    if version and any(card.generation.last_branch for card in hardware.cards):
        updates = [(name, driver_version(new)) for name, new in _pending_updates() if _MODULES.search(name)]
        objections = (
            f"A pending update brings {name} {new}. {why}. Run the playbook `driver`, which pins the driver."
            for name, new in updates
            for card in hardware.cards
            if new and (why := card.objection(branch(new), OPEN if "open" in name else None))
        )
        yield from filter(None, [next(objections, None)])
    distribution = system.distribution()
    with contextlib.suppress(Failed, OSError):
        if distribution.package_manager and (harm := MANAGERS[distribution.package_manager].outdated_pin()):
            yield f"{harm}. Run the playbook `driver`, which mends that without a reboot."
    if version and hardware.has_nvswitch and distribution.package_manager:
        with contextlib.suppress(Failed, OSError):
            for name, found in MANAGERS[distribution.package_manager].installed().items():
                if re.match(r"nvidia-fabric-?manager(-\d+)?$", name) and driver_version(found) not in ("", version):
                    yield (
                        f"The fabric manager is {driver_version(found)} and the driver {version}. It starts only with "
                        "its own version, and CUDA fails without it. Run the playbook `driver`."
                    )
