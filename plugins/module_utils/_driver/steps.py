"""The steps of the role `driver`, each with what it has to tell."""

from __future__ import annotations

import os
import platform
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterator, Sequence

from .._contract.paths import GATEWAY_UNIT, UNITS
from .._survey import containers, deployed, system
from .._system.files import read_fields
from . import facts, install
from .candidates import DRIVER_PACKAGE, NVIDIA
from .cards import PciDevice
from .choice import DriverError, Requirements
from .manager import Files, read_file
from .plan import DriverPlan, plan_driver
from .warnings import MANAGERS

_REPAIRS = "To do all the same: renew the pin and the sources of the driver that it has."


def _use_proxies() -> None:
    """The host's own, which sudo may have dropped."""
    for name, value in read_fields(Path("/etc/environment"), "=").items():
        if name.lower().endswith("_proxy"):
            os.environ.setdefault(name, value.strip("\"'"))


def converge(
    requirements: Requirements, mirror: str | None, bindings: Any, *, may_reboot: bool, applying: bool
) -> dict[str, Any]:
    hardware, distribution, state = facts.hardware(), system.distribution(), deployed.state_and_units()[0].state
    if not hardware.cards:
        return {
            "lines": ["It has no NVIDIA card, and is left alone."],
            "installs": False,
            "reboots": False,
            "waits": False,
        }
    if not distribution.package_manager or platform.machine() != "x86_64":
        raise DriverError(
            f"The playbook knows no packages for {system.name()} on {platform.machine()}. Install a driver by hand."
        )
    infos = {name: saved.info for name, saved in state.models.items() if saved.info and saved.started}
    needs = {f"the deployed model {name} on variant {info.variant}": info.least_driver for name, info in infos.items()}
    _use_proxies()
    with tempfile.TemporaryDirectory(prefix="gpulab-driver-", dir="/var/tmp") as scratch:
        manager = MANAGERS[distribution.package_manager](distribution, mirror, Path(scratch))
        plan = plan_driver(manager, hardware, replace(requirements, needs={**needs, **requirements.needs}))
        hindrance, units = _hindrance(plan, bindings, may_reboot=may_reboot), install.serving()
        reboots, diff = plan.needs_reboot and may_reboot and not hindrance, list(_diff(plan))
        installs = not hindrance and (plan.changes or plan.is_upgrade)
        repairs = plan.repairs if hindrance else {}
        if repairs:
            diff = list(_file_diffs(repairs))
        if applying and repairs:
            install.repair(plan, manager)
        if applying and installs:
            _keep_cards()
            install.carry_out(plan, manager, bindings, has_nvswitch=hardware.has_nvswitch)
            if not reboots:
                install.finish()
    return {
        "lines": [
            *_lines(plan, hardware.cards),
            *_outcome(plan, hindrance, reboots=reboots),
            *([_REPAIRS] if repairs else []),
        ],
        "diff": diff if installs or repairs else [],
        "installs": bool(installs or repairs),
        "reboots": reboots,
        "waits": reboots or (install.is_unfinished() and not plan.needs_reboot),
        "version": plan.candidate.version,
        "units": units,
    }


def _hindrance(plan: DriverPlan, bindings: Any, *, may_reboot: bool) -> str | None:
    if (plan.changes or plan.is_upgrade or plan.needs_reboot) and (lent := facts.borrowers(bindings)):
        return f"It is left as it is until its cards are back from {', '.join(lent[:5])}."
    if plan.is_upgrade and not may_reboot:
        return (
            f"It is left as it is, with driver {plan.loaded}. No model can start between a change of driver and a "
            "reboot. To have the models drained and the host rebooted, run with `-e llm_driver_reboot=true`."
        )
    running = containers.with_cards() if plan.changes or plan.is_upgrade else []
    idle = [f"the container {container.name}" for container in running]
    if plan.is_upgrade and (others := facts.other_programs(bindings) or idle):
        return f"It is left as it is, as a reboot would end what others run on its cards: {', '.join(others[:5])}."
    if obstacles := [container.obstacle for container in running if container.obstacle]:
        return f"It is left as it is. {obstacles[0]}"
    return None


def _keep_cards() -> None:
    """Masking a unit reloads systemd, and so do the packages' scripts."""
    try:
        containers.keep_cards()
    except containers.WouldLoseCards as refusal:
        raise DriverError(str(refusal)) from None


def _lines(plan: DriverPlan, cards: Sequence[PciDevice]) -> Iterator[str]:
    source = {None: "as it is installed", NVIDIA: "from NVIDIA's repository"}.get(
        plan.candidate.source, "from the distribution"
    )
    yield f"Driver {plan.candidate}, {source}, for kernel {plan.kernel}."
    yield f"It runs {', '.join(map(str, cards[:4]))}{f' and {len(cards) - 4} more' if len(cards) > 4 else ''}."
    yield from plan.reasons
    yield from (f"Warning: {note}" for note in plan.notes)


def _outcome(plan: DriverPlan, hindrance: str | None, *, reboots: bool) -> Iterator[str]:
    installs, removes = plan.transaction
    named = [name for name in plan.packages if name in installs]
    steps = [
        *([f"install {', '.join(named)} and {len(installs) - len(named)} more packages"] if installs else []),
        *([f"remove {', '.join(removes)}"] if removes else []),
        *(["build its module"] if plan.builds else []),
        *(["pin it, and keep nouveau away"] if plan.files else []),
        *(["drain the models"] if plan.is_upgrade else []),
        *(["reboot"] if reboots or plan.is_upgrade else []),
    ]
    yield f"{'That would take' if hindrance else 'To do'}: {'; '.join(steps)}." if steps else "Nothing to do."
    if hindrance:
        yield f"Warning: {hindrance}"
    elif plan.needs_reboot and not reboots:
        yield "Warning: The driver loads at the next boot. Reboot the host, or run with `-e llm_driver_reboot=true`."
    elif reboots and Path(UNITS, GATEWAY_UNIT).exists():
        yield "Warning: This host is a gateway, and its clients get no answer while it reboots."


def _file_diffs(files: Files) -> Iterator[dict[str, str]]:
    for path, text in files.items():
        before, after = (
            "(it holds a password)\n" if "password" in one else one for one in (read_file(path), text or "")
        )
        yield {"before_header": path, "after_header": path, "before": before, "after": after}


def _diff(plan: DriverPlan) -> Iterator[dict[str, str]]:
    yield from _file_diffs(plan.files)
    installs, removes = plan.transaction
    ordered = sorted(installs, key=lambda name: (not DRIVER_PACKAGE.search(name), name))
    lines = [*(f"remove {name}" for name in removes), *(f"install {name} {installs[name]}" for name in ordered)]
    yield {"prepared": "\n".join(lines)}
