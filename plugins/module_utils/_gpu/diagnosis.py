"""What is wrong with a driver, and whether a reboot will mend it. The plan and `gpulab doctor` say the same."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

_FIRST_TURING = 0x1E00  # PCI device ids below this are Volta's, Pascal's and older
_LAST_BRANCH_FOR_THEM = 580


def is_before_turing(pci_id: str | None) -> bool:
    return bool(pci_id and int(pci_id, 16) < _FIRST_TURING)


def branch(version: str | None) -> int:
    first = (version or "").partition(".")[0]
    return int(first) if first.isdigit() else 0


def fault(driver: Mapping[str, Any], old_cards: Sequence[str], system: str) -> str:
    """For a driver that does not answer. `old_cards` names those before Turing that it does not see."""
    if driver["state"] == "absent":
        return "The host has NVIDIA cards and no driver. Install one with the playbook `driver`, or set `gpus: cpu`."
    loaded, library = driver["version"] or "of an unknown version", driver["library_version"] or "of another version"
    facts = {
        "not_loaded": "The NVIDIA driver is installed and not loaded.",
        "mismatch": f"The loaded NVIDIA driver is {loaded} and its library is {library}: a version mismatch.",
    }.get(driver["state"], f"The NVIDIA driver is broken ({driver['error']}).")
    if broken := broken_install(driver):
        return f"{facts} A reboot will not help: {broken}"
    if driver["state"] == "mismatch":
        return f"{facts} Reboot. Running models keep serving until then, and come back by themselves."
    advice = "Reboot, or check `dmesg`, Secure Boot and DKMS." if driver["state"] == "not_loaded" else ""
    return f"{facts} {dropped(driver, old_cards, system) or advice or 'Look at `dmesg`, and reinstall it.'}"


def warnings(driver: Mapping[str, Any], old_cards: Sequence[str], system: str) -> list[str]:
    """For one that answers."""
    broken = broken_install(driver)
    at_reboot = broken and f"After the next reboot the cards will be gone: {broken}"
    return list(filter(None, [at_reboot, dropped(driver, old_cards, system)]))


def without_libcuda(driver: Mapping[str, Any], system: str) -> str:
    packages = {"Ubuntu": f"libnvidia-compute-{branch(driver['version'])}", "Debian": "libcuda1"}
    package = next((name for word, name in packages.items() if word in system), "nvidia-driver-cuda-libs")
    return (
        "The driver answers, and its library libcuda.so.1 does not load, so no engine can use a card. "
        f"Install the package {package}, in the driver's version {driver['version']}."
    )


def broken_install(driver: Mapping[str, Any]) -> str | None:
    on_disk, library = driver.get("on_disk"), driver["library_version"]
    if on_disk is None or (on_disk and library in (None, on_disk)):
        return None
    found = f"the module {on_disk}, for the library {library}" if on_disk else "no module"
    return (
        f"kernel {driver['next_kernel']} has {found}. "
        "Install that kernel's headers, reinstall the driver's packages, and check `dkms status`."
    )


def dropped(driver: Mapping[str, Any], old_cards: Sequence[str], system: str) -> str | None:
    version = driver["version"] or driver["library_version"]
    too_new = branch(version) > _LAST_BRANCH_FOR_THEM
    if not old_cards or not (too_new or driver.get("open_modules")):
        return None
    packages = {
        "Ubuntu": "nvidia-headless-580-server and nvidia-utils-580-server, not their -open forms",
        "Debian": "nvidia-kernel-dkms, not nvidia-kernel-open-dkms, with the driver's packages held at 580 or below",
    }
    by_hand = "".join(f" By hand, take {names}." for word, names in packages.items() if word in system)
    return (
        f"{f'Driver {version}' if too_new else 'The open kernel module'} does not drive {', '.join(old_cards)}. "
        "Install R580, the last branch for Maxwell, Pascal and Volta, or an earlier one, with the proprietary modules. "
        f"The playbook `driver` does that.{by_hand}"
    )
