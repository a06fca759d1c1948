"""What is wrong on this host, each with its fix."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Iterator, cast

from .._apply.jobs import JobRunner
from .._contract.events import PAUSING, WAITING, WEIGHTS_MISSING
from .._contract.job import JobSpec
from .._contract.paths import GATEWAY_UNIT, JOBS, KEYS, socket_name, unit_name
from .._contract.records import finished_work
from .._contract.run_folder import RunFolder
from .._contract.services import Name, unit_of
from .._contract.state import ServiceInfo
from .._driver.warnings import upgrade_warnings
from .._gpu import diagnosis
from .._gpu.nvml import load_bindings
from .._service.control import ServiceError, ask
from .._status.cards import disk_faults, driver_findings, overdue_loans
from .._status.failures import why_it_failed
from .._status.journal import journal
from .._status.snapshot import Snapshot
from .._status.states import CARD_LOST, ModelStatus
from .._survey import services, weights
from .._survey.access import Account
from .._system.files import read_json

_RUN = "Run site.yml."


def examine(nvml_source: str) -> dict[str, Any]:
    """For the playbook `status`."""
    snapshot = Snapshot(load_bindings(nvml_source))
    return {"report": snapshot.report(), "problems": findings(snapshot)}


def findings(snapshot: Snapshot) -> list[dict[str, Any]]:
    found = [
        (None, *finding)
        for finding in [
            *driver_findings(snapshot),
            *(("warning", one) for one in (*upgrade_warnings(), *overdue_loans(snapshot))),
            *_runs(snapshot),
            *_service(snapshot, "gateway"),
            *_service(snapshot, "agent"),
            *_gateway(snapshot),
        ]
    ]
    about_models = [(name, *finding) for name in snapshot.services for finding in _model(snapshot, name)]
    about_models += _silent_models(snapshot)
    return [dict(zip(("model", "severity", "message"), finding)) for finding in [*found, *about_models]]


def _runs(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    if snapshot.unreadable:
        fix = (
            "Upgrade the controller" if snapshot.unreadable.fault == "newer" else "site.yml rebuilds it from the units"
        )
        yield "error", f"{snapshot.unreadable}. {fix}."
    yield from (("error", fault) for fault in disk_faults(snapshot).values() if fault)
    for spec in filter(None, map(read_json, sorted(Path(JOBS).glob("*/job.json")))):
        seen = JobRunner(cast(JobSpec, spec)).watch(0, tidy=False)
        if seen["state"] == "running":
            yield "warning", f"A job is under way: {spec['title']}. site.yml attaches to it."
        elif seen["state"] == "failed":
            cause = seen["text"] if os.access(seen["log"], os.R_OK) else "a step that only root can see"
            where = f"Its log is {seen['log']}. Mend that, and run site.yml."
            yield "error", f"{spec['title']} failed at {cause.rstrip('.')}. {where}"


def _service(snapshot: Snapshot, name: Name) -> Iterator[tuple[str, str]]:
    unit = snapshot.units.get(unit_of(name))
    if not (unit and unit["ours"] and unit["enabled"]) or unit["state"] in ("running", "starting"):
        return
    if unit["state"] == "stopped":
        yield "error", f"The {name} was stopped. Run `systemctl start {unit_of(name)}`."
        return
    said = [entry for entry in journal(unit_of(name)) if not entry.from_systemd]
    cause = f" Its log says, at {said[-1].when}: {said[-1].text.rstrip('.')}." if said else ""
    yield "error", f"The {name} does not start.{cause} See `gpulab logs {name}`."


def _gateway(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    if (
        not (gateway := snapshot.gateway())
        or gateway["state"] != "ready"
        or not services.describe("gateway")["runtime"]
    ):
        return
    if os.geteuid():
        yield "note", "The gateway's backends were not checked. That needs sudo, or `--become` for the playbook."
        return
    try:
        found = ask("gateway", "status")["findings"]
    except ServiceError as error:
        found = [("error", f"The gateway runs, but {error}. Run `systemctl restart {GATEWAY_UNIT}`.", None, None)]
    # A model of the gateway's own host has a finding of its own.
    yield from (
        (severity, text) for severity, text, host, model in found if not (model and host == snapshot.state.host)
    )


def _silent_models(snapshot: Snapshot) -> list[tuple[str, str, str]]:
    """Only the agent notices a unit that is frozen whole."""
    if os.geteuid() == 0 and (unit := snapshot.units.get(unit_of("agent"))) and unit["state"] == "running":
        with contextlib.suppress(ServiceError):
            return [(name, "error", why) for name, why in ask("agent", "status").get("silent", {}).items()]
    return []


def _model(snapshot: Snapshot, name: str) -> Iterator[tuple[str, str]]:
    saved, unit, status = snapshot.state.models[name], unit_name(name), snapshot.status_of(name)
    found, shown, info = snapshot.units.get(unit), snapshot.shown.get(unit, {}), snapshot.services[name]
    if cause := snapshot.state.rolled_back.get(name):
        yield "warning", f"Its last change was rolled back. Mend the inventory. {cause}"
    if name in snapshot.state.pending and info.started and status.state != "failed":
        yield "warning", f"A run that changes it is under way, or was cut short. {_RUN}"
    elif not found or found["text"] != saved.unit:
        yield "error", f"Its unit was {'edited' if found else 'deleted'} by hand. site.yml writes it again."
    for path in found["drop_ins"] if found else ():
        yield "warning", f"{path} changes its unit."
    if not info.started:
        return
    if not os.path.exists(info.argv[0]) and _is_visible(info.argv[0]):
        yield "error", f"Its engine {info.argv[0]} is gone. {_RUN}"
    elif saved.installs and _is_visible(saved.installs[0]) and not finished_work(Path(saved.installs[0])):
        yield "error", f"Its install {saved.installs[0]} is not whole. {_RUN}"
    if fault := _weights_fault(info):
        yield "error", f"Its weights will not load at its next start: {fault}"
    if info.keyed and os.access(KEYS, os.X_OK) and not os.path.exists(f"{KEYS}/{unit}"):
        yield "error", f"Its API key is gone, and it does not start without. {_RUN}"
    driver = snapshot.gpu["driver"]
    if driver["state"] == "ok" and 0 < diagnosis.branch(driver["version"]) < info.least_driver:
        yield "error", f"Its engine needs driver {info.least_driver}, and this is {driver['version']}. {_RUN}"
    if found and found["p2p_off"]:
        yield (
            "warning",
            f"A start hung, so peer-to-peer transfers are off. Check ACS and the IOMMU, "
            f"and run site.yml with `-e llm_refresh={name}`.",
        )
    if status.state == "lent":
        return
    if status.state == "unresponsive" or status.cause == CARD_LOST:
        yield "error", str(status.cause)
    elif info.on_demand:
        yield from _failures_on_demand(name, status, is_explained=bool(fault))
    elif not (fault and WEIGHTS_MISSING in shown.get("StatusText", "")):
        yield from _failures(unit, status, shown.get("StatusText", ""))


def _weights_fault(info: ServiceInfo) -> str | None:
    for path in filter(_is_visible, info.weights):
        if not os.path.exists(path):
            return f"{path} is missing. Mount its disk, or put it back. For a model from the hub, run site.yml."
    if not (info.weights and info.weights_checked and _is_visible(info.weights[0])):
        return None
    found = weights.at_path(info.weights[0], Account.named(info.user))
    return found["error"] if "error" in found and not found["needs_root"] else None


def _is_visible(path: str) -> bool:
    return all(os.access(parent, os.X_OK) for parent in Path(path).parents if os.path.exists(parent))


def _failures_on_demand(name: str, status: ModelStatus, *, is_explained: bool) -> Iterator[tuple[str, str]]:
    unit = unit_name(name)
    if status.state == "down":
        yield "error", f"{status.cause} Run `systemctl start {socket_name(unit)}`."
    elif status.state == "failed" and RunFolder.of(unit).failure():
        if not (is_explained and WEIGHTS_MISSING in str(status.cause)):
            yield "error", f"{status.cause} `sudo gpulab load {name}` tries again."
    elif status.state == "failed":
        logged = why_it_failed(unit) or f"See `journalctl -u {socket_name(unit)}`."
        yield "error", f"{status.cause} {logged} {_RUN}"


def _failures(unit: str, status: ModelStatus, said: str) -> Iterator[tuple[str, str]]:
    """`said` is what its launcher last told systemd."""
    state, cause, restarts, is_faulty = status
    if state == "down":
        yield "error", f"{cause} Run `systemctl start {unit}`."
    elif state == "loading" and not is_faulty:
        yield "warning", f"It is not ready yet: {cause or 'starting'}."
    if state == "down" or not (is_faulty or restarts):
        return
    waits = said.startswith(WAITING) and not said.startswith(PAUSING)
    hint = f"See `gpulab logs {unit[4:-8]}`" if os.geteuid() == 0 else "Run this with sudo to read its log"
    logged = (said if waits else why_it_failed(unit)) or f"{cause if is_faulty else ''} {hint}.".strip()
    yield ("error", logged) if is_faulty else ("warning", f"It was restarted {restarts} times. Last: {logged}")
