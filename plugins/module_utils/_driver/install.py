"""Carries a plan out. A failure puts the old driver back, and the next run finishes one that was cut short."""

from __future__ import annotations

import contextlib
import json
import platform
import shutil
from pathlib import Path
from typing import Any, Iterator

from .._contract.paths import DRIVER_FOLDER, FABRIC_MANAGER, STATE_FILE, UNITS, is_model_unit, socket_name
from .._gpu.modules import module_of
from .._survey import deployed
from .._system.files import read_json, read_text, write_whole
from . import facts
from .candidates import DRIVER_PACKAGE
from .cards import OPEN
from .choice import DriverError
from .manager import Failed, PackageManager, attempt, read_file, run, write_files
from .plan import NOUVEAU, DriverPlan

_RECORD, _OLD = Path(DRIVER_FOLDER, "unfinished.json"), Path(DRIVER_FOLDER, "old")
_SERVICES = ("nvidia-persistenced.service", FABRIC_MANAGER)


def serving() -> list[str]:
    """The models' units that serve, or did before a run that was cut short."""
    units = deployed.units(read_text(Path(STATE_FILE)))
    up = {name for name, unit in units.items() if unit["ours"] and unit["state"] in ("running", "starting")}
    before = read_json(_RECORD).get("units", [])
    return sorted(name for name in filter(is_model_unit, units) if name in before or up & {name, socket_name(name)})


def is_unfinished() -> bool:
    return _RECORD.exists()


def finish() -> None:
    shutil.rmtree(DRIVER_FOLDER, ignore_errors=True)
    with contextlib.suppress(OSError):
        Path(DRIVER_FOLDER).parent.rmdir()


def _note(record: dict[str, Any]) -> None:
    _OLD.mkdir(parents=True, exist_ok=True)
    write_whole(_RECORD, json.dumps({"format": 1, **record}), 0o600)


def _listeners(units: list[str]) -> list[str]:
    """An on-demand model's socket, and else the unit itself."""
    return [socket if Path(UNITS, socket := socket_name(unit)).exists() else unit for unit in units]


def _drain(units: list[str]) -> None:
    for names in ([name for name in _listeners(units) if name not in units], units):
        if names:
            run("systemctl", "stop", "--", *names)


@contextlib.contextmanager
def _services_held() -> Iterator[None]:
    """The packages would start them under the wrong module, and fail for that."""
    attempt("systemctl", "mask", "--runtime", *_SERVICES)
    try:
        yield
    finally:
        attempt("systemctl", "unmask", "--runtime", *_SERVICES)


def carry_out(plan: DriverPlan, manager: PackageManager, bindings: Any, *, has_nvswitch: bool) -> None:
    """Each step takes minutes, in which someone may begin a job that the reboot would end."""
    present, units = manager.installed(), serving()
    touched = [name for name in (*plan.transaction.installs, *plan.transaction.removes) if DRIVER_PACKAGE.search(name)]
    # After a power cut, what is on the disk is no longer the old driver.
    undo = read_json(_RECORD).get("undo") or {
        "files": {path: read_file(path) or None for path in plan.files},
        "old": {name: present[name] for name in touched if name in present},
        "new": [name for name in touched if name not in present],
    }
    try:
        _note({"units": units, "undo": undo})
        write_files(plan.files)
        if plan.packages:
            manager.fetch(plan.candidate, plan.packages, undo["old"], _OLD)
    except Failed as failure:
        write_files(undo["files"])
        _resume(units)
        raise Failed(
            f"Driver {plan.candidate.version} cannot be fetched, so the driver is as it was: {failure}."
        ) from None
    try:
        if plan.is_upgrade and (others := _drain_unless_in_use(units, bindings)):
            write_files(undo["files"])
            _resume(units)
            raise DriverError(
                f"{_in_use(others)} It keeps its driver and its models. Run this again when they are done."
            )
        _install(plan, manager)
    except Failed as failure:
        raise Failed(
            f"Installing driver {plan.candidate.version} has failed: {failure}. {_undo(undo, manager, units)}"
        ) from None
    if has_nvswitch:
        run("systemctl", "enable", *(["--now"] if not plan.needs_reboot else []), FABRIC_MANAGER)
    shutil.rmtree(_OLD)
    _note({"units": units})
    if plan.is_upgrade and (others := facts.other_programs(bindings)):
        raise DriverError(
            f"{_in_use(others)} Driver {plan.candidate.version} is installed, and the models stay stopped until the "
            "reboot. Run this again when they are done."
        )


def repair(plan: DriverPlan, manager: PackageManager) -> None:
    """Brings the pin and the sources of the installed driver up to date. That disturbs nothing that runs."""
    if needs := manager.needs():
        manager.install(plan.candidate, needs)
    write_files(plan.repairs)


def _drain_unless_in_use(units: list[str], bindings: Any) -> list[str]:
    """Returns the other programs on the cards."""
    if others := facts.borrowers(bindings) or facts.other_programs(bindings):
        return others
    _drain(units)
    return facts.other_programs(bindings)


def _in_use(others: list[str]) -> str:
    return f"It is not rebooted, as others have begun to use its cards: {', '.join(others[:5])}."


def _build_modules(release: str) -> None:
    if shutil.which("dkms", path="/usr/sbin:/usr/bin:/sbin"):
        attempt("dkms", "autoinstall", "-k", release)


def _install(plan: DriverPlan, manager: PackageManager) -> None:
    if plan.packages:
        with _services_held():
            manager.install(plan.candidate, plan.packages)
    release = facts.next_kernel()  # asked only now, as headers may bring a kernel
    wanted = (plan.candidate.version, plan.candidate.modules == OPEN)
    if module_of(release) != wanted:
        _build_modules(release)
    if module_of(release) != wanted:
        raise Failed(f"no module was built for kernel {release}, which will boot next. See make.log in /var/lib/dkms")
    if NOUVEAU in plan.files:  # or the early boot would still load it
        if Path(f"/boot/initrd.img-{release}").exists():
            run("update-initramfs", "-u", "-k", release)
        elif Path(f"/boot/initramfs-{release}.img").exists():
            run("dracut", "--force", "--kver", release)


def _undo(undo: dict[str, Any], manager: PackageManager, units: list[str]) -> str:
    write_files(undo["files"])
    try:
        with _services_held():
            manager.restore(undo["old"], undo["new"], _OLD)
    except Failed as failure:
        return f"Putting the old packages back has failed too: {failure}. Their copies are in {_OLD}."
    for release in {platform.release(), facts.next_kernel()} if undo["old"] else ():
        if not module_of(release)[0]:
            _build_modules(release)
    _resume(units)
    return (
        "The old driver is back, and its models are started again."
        if undo["old"]
        else "Its packages are removed again."
    )


def _resume(units: list[str]) -> None:
    enabled = [name for name in _SERVICES if attempt("systemctl", "is-enabled", name).returncode == 0]
    if names := [*enabled, *_listeners(units)]:
        attempt("systemctl", "start", "--no-block", "--", *names)
    finish()
