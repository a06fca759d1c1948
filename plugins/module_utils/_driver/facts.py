"""What `driver` needs to know of a host, whether or not a driver is loaded."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .._contract.distributions import Distribution
from .._gpu import facts, kernel
from .._gpu.modules import numbers
from .._survey import deployed, loans
from .._system.files import read_text
from .candidates import DriverCandidate
from .cards import OPEN, PROPRIETARY, PciDevice
from .choice import DriverError, Hardware

_ROOT = Path("/")
_SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
_OURS = ("gpulab-", "nvidia-")  # the last are the driver's own services


def hardware() -> Hardware:
    cards = [
        PciDevice(address, int(read_text(Path("/sys/bus/pci/devices", address, "device")), 16), noted["name"])
        for address, noted in kernel.cards_on_bus(_ROOT).items()
    ]
    return Hardware(cards, kernel.has_nvswitch(_ROOT))


def loaded() -> DriverCandidate | None:
    is_open = "Open Kernel Module" in read_text(Path("/proc/driver/nvidia/version"))
    version = kernel.loaded_driver_version(_ROOT)
    return DriverCandidate(None, version, OPEN if is_open else PROPRIETARY) if version else None


def next_kernel() -> str:
    """The newest that is installed, as boot loaders take it by default."""
    images = [path.name[len("vmlinuz-") :] for path in Path("/boot").glob("vmlinuz-*") if "rescue" not in path.name]
    trees = [path.parent.name for path in Path("/lib/modules").glob("*/kernel")]
    return max(images or trees or [platform.release()], key=numbers)


def has_headers(release: str) -> bool:
    return Path("/lib/modules", release, "build").exists()


def check_not_from_installer() -> None:
    if os.path.exists("/usr/bin/nvidia-uninstall") or os.path.exists("/var/lib/nvidia/log"):
        raise DriverError(
            "Its driver is from NVIDIA's .run installer, whose files packages would overwrite. "
            "Stop the models, run `nvidia-uninstall`, and then run this again."
        )


def _mokutil(*arguments: str) -> str:
    program = shutil.which("mokutil")
    return subprocess.run([program, *arguments], capture_output=True, text=True).stdout if program else ""


def secure_boot_obstacle(distribution: Distribution) -> str | None:
    """For modules that DKMS builds."""
    said, certificate = _mokutil("--sb-state"), distribution.signing_certificate
    is_on = "SecureBoot enabled" in said or (not said and read_text(_SECURE_BOOT).endswith("\x01"))
    if is_on and "validation is disabled" not in said and "already enrolled" not in _mokutil("--test-key", certificate):
        return (
            "Secure Boot is on, and the key with which DKMS signs modules is not enrolled, so the driver would not "
            f"load. Install dkms and mokutil, have DKMS make {certificate}, run `mokutil --import` on it, and confirm "
            "that at the console during a reboot. Or turn Secure Boot off"
        )
    return None


def compiler_of(release: str) -> list[str]:
    """That kernel's modules need it, and it may not be the system's usual one."""
    return re.findall(r'(?m)^CONFIG_CC_VERSION_TEXT="(?:\S+-)?(gcc-\d+) ', read_text(Path(f"/boot/config-{release}")))


def borrowers(bindings: Any) -> list[str]:
    return sorted({f"the loan to {loan['user']}" for loan in loans.describe(bindings)["loans"].values()})


def other_programs(bindings: Any) -> list[str]:
    """Those on the cards. A driver that waits for a reboot lists none, so there the open files tell."""
    found = facts.gather(bindings)
    pids = {process["pid"] for card in found["cards"] for process in card["processes"]}
    for link in Path("/proc").glob("[0-9]*/fd/*") if found["driver"]["state"] != "ok" else ():
        with contextlib.suppress(OSError):
            if os.readlink(link).startswith("/dev/nvidia"):
                pids.add(int(link.parts[2]))
    described = {pid: kernel.describe_process(_ROOT, pid) for pid in sorted(pids - {os.getpid()})}
    ours = {name for name, unit in deployed.state_and_units()[1].items() if unit["ours"]}
    others = {
        pid: one
        for pid, one in described.items()
        if one["unit"] not in ours and not (one["unit"] or "").startswith(_OURS)
    }
    return [f"{one['name'] or 'a process'} (pid {pid})" for pid, one in others.items()]


def check_working(wanted: str, bindings: Any) -> None:
    found = facts.gather(bindings)
    driver, back = found["driver"], "Look at `dmesg`. To go back, name the earlier branch in `llm_driver_branch`."
    if driver["state"] != "ok" or driver["version"] != wanted:
        raise DriverError(
            f"After the reboot, driver {wanted} does not answer: {driver['error'] or driver['version']}. {back}"
        )
    if lost := [str(card["pci_address"]) for card in found["cards"] if card["state"] == "lost"]:
        raise DriverError(f"After the reboot, driver {wanted} does not see the card at {lost[0]}. {back}")
