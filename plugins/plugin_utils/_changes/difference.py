"""What has to happen on a host, in the order in which the roles do it."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._contract.paths import (
    CARDS_UNIT,
    COMMAND,
    HOMES,
    JOBS,
    KEYS,
    LENDING_UNIT,
    RECORDS,
    RUN_FOLDERS,
    START_RECORD,
    STATE_FILE,
    TARGET,
    UNIT_HEADER,
    UNITS,
    is_gateway_unit,
    is_model_unit,
    socket_name,
    unit_name,
    wanted_by,
)
from ...module_utils._contract.services import ServiceSpec, folder_of, unit_of
from ...module_utils._contract.state import State
from ...module_utils._contract.state_file import write_state
from ...module_utils._contract.work import FileWork, FolderWork, KeyWork, LinkWork, StateWork
from .._config.settings import Settings
from .._engines.base.layout import ceil_div
from .._install.jobs import Job
from .._render.helper_units import cards_unit, command_script, starts_at_boot, target_unit
from .._types.host import Host
from .._types.problems import gib
from .agent import agent_change


@dataclass(frozen=True)
class Service:
    name: str
    text: str | None  # None leaves the unit's file as it is
    state: str  # started, on_demand, stopped, `down` for a fault of the hardware, or `waiting` for a stranger
    process: str = ""  # digest of the settings that a running process depends on
    uses_cards: bool = True
    renewed: bool = False  # its files are installed anew under a running process
    forgets: bool = False  # what its launcher has learnt


def state_change(text: str, *before: str) -> StateWork:
    return {"text": text, "expected": [hashlib.sha256(old.encode()).hexdigest() for old in before]}


def unit_file(unit: str, text: str) -> FileWork:
    return {"path": f"{UNITS}/{unit}", "text": text, "mode": "0644"}


@dataclass
class Changes:
    accounts: list[str] = field(default_factory=list)
    folders: list[FolderWork] = field(default_factory=list)
    runtime: str | None = None
    jobs: list[Job] = field(default_factory=list)
    agent: ServiceSpec | None = None
    state: StateWork | None = None
    stop: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    files: list[FileWork] = field(default_factory=list)
    keys: list[KeyWork] = field(default_factory=list)
    links: list[LinkWork] = field(default_factory=list)
    reload: bool = False
    start: list[str] = field(default_factory=list)
    queue: list[str] = field(default_factory=list)
    prune: list[str] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)


def needed_folders(settings: Settings) -> list[FolderWork]:
    """Parents first. Only those that are missing are made, and the jobs make the folders for weights."""
    paths = [settings.prefix, *(f"{settings.prefix}/{name}" for name in ("runtime", "installs"))]
    paths += ["/var/lib/gpulab", JOBS, "/etc/gpulab", KEYS]
    paths += [f"{UNITS}/{name}.wants" for name in (TARGET, "multi-user.target")]
    return [{"path": path, "mode": "0700" if path == KEYS else "0755"} for path in paths]


def find_changes(
    services: Sequence[Service],
    helpers: Mapping[str, str],
    agent: ServiceSpec | None,
    jobs: list[Job],
    state: State,
    runtime_digest: str,
    settings: Settings,
    host: Host,
) -> Changes:
    """An `agent` without code is one that stays as it is, since its install has failed."""
    changes = Changes(jobs=jobs)
    if services or helpers or agent:
        _prepare_host(changes, runtime_digest, settings, host, has_agent=bool(agent))
    elif state.lab and not host.state_text:
        changes.folders = [{"path": posixpath.dirname(STATE_FILE), "mode": "0755"}]
    changes.summary += map(_with_cost, jobs)
    if agent and agent["code"] and (change := agent_change(agent, host)):
        changes.agent = agent
        changes.summary.append(change)
    elif not agent and unit_of("agent") in host.units:
        changes.remove.append(folder_of("agent"))

    texts = {unit_name(service.name): service.text for service in services}
    texts |= {TARGET: target_unit()} if services else {}
    if any(service.uses_cards for service in services):
        texts[CARDS_UNIT] = cards_unit(settings.places, host)
    texts |= helpers
    texts |= {unit_of("agent", kind): None for kind in ("service", "socket") if agent}
    if services or helpers or agent or host.state_text or state.lab:
        changes.state = state_change(write_state(state), host.state_text)
    for unit, text in texts.items():
        if text is not None and (unit not in host.units or host.units[unit].text != text):
            changes.files.append(unit_file(unit, text))
    script = command_script(settings.places)
    if (
        (services or settings.present_models or agent or LENDING_UNIT in helpers)
        and host.command != script
        and UNIT_HEADER in (host.command or UNIT_HEADER)
    ):
        changes.files.append({"path": COMMAND, "text": script, "mode": "0755"})

    for unit, found in sorted(host.units.items()):
        if found.ours and unit not in texts and not is_gateway_unit(unit):
            _remove(changes, unit, host)
    for service in services:
        changes.summary += _converge(changes, service, service.name in state.pending, helpers, settings, host)
    if agent:
        changes.keys = [{**key, "group": settings.places.agent_account, "mode": "0640"} for key in changes.keys]
    wanted_keys = {unit_name(service.name) for service in services if settings.key_of(service.name) or not service.text}
    # With the pruning, since a unit that is rolled back needs its key.
    changes.prune += [f"{KEYS}/{unit}" for unit in sorted(host.keys or {}) if unit not in wanted_keys]
    _converge_helpers(changes, helpers, host)
    if services:
        _enable(changes, TARGET, True, host)
        idle = TARGET not in host.units or host.units[TARGET].state == "stopped"
        changes.start += [TARGET] if idle and all(one.state not in ("down", "waiting") for one in services) else []

    touched = [*changes.remove, *(file["path"] for file in changes.files), *(link["path"] for link in changes.links)]
    # A reload can cut other people's containers off their cards, so it needs a reason.
    pending = bool(changes.start) and any(unit.ours and unit.reload_pending for unit in host.units.values())
    changes.reload = pending or any(path.startswith(UNITS) for path in touched)
    undecided = any(service.name in state.pending for service in services if service.state == "started")
    recorded = not changes.state or changes.state["text"] == host.state_text
    if not changes.summary and (touched or changes.start or changes.prune or undecided or not recorded):
        changes.summary.append("bring our own units and records up to date")
    if changes.reload:
        kept = [container["name"] for container in host.containers if not container["obstacle"]]
        changes.summary += [
            f"tell systemd of the cards of the container {name}, so that it keeps them" for name in kept
        ]
    return changes


def _with_cost(job: Job) -> str:
    time = f"{round(job.minutes / 60)} hours" if job.minutes >= 100 else f"{ceil_div(job.minutes, 5) * 5} minutes"
    costs = [*([f"up to {gib(job.disk)}"] if job.disk else []), *([f"roughly {time}"] if job.minutes else [])]
    return job.title[0].lower() + job.title[1:] + (f" ({', '.join(costs)})" if costs else "")


def _prepare_host(changes: Changes, runtime_digest: str, settings: Settings, host: Host, *, has_agent: bool) -> None:
    accounts = [
        settings.user,
        *([settings.places.build_account] if any(job.build_folder for job in changes.jobs) else []),
    ]
    accounts += [settings.places.agent_account] if has_agent else []
    changes.accounts = [name for name in accounts if name not in host.accounts]
    changes.folders = [folder for folder in needed_folders(settings) if folder["path"] not in host.folders]
    changes.runtime = None if host.runtime == runtime_digest else f"{settings.prefix}/runtime"
    changes.summary += [f"add the account {name}" for name in changes.accounts]
    changes.summary += [f"install the launcher under {settings.prefix}"] if changes.runtime or changes.folders else []


def unit_link(unit: str) -> str:
    return f"{UNITS}/{wanted_by(unit)}.wants/{unit}"


def _enable(changes: Changes, unit: str, wanted: bool, host: Host) -> bool:
    """Whether that is a change."""
    if wanted == (unit in host.units and host.units[unit].enabled):
        return False
    if wanted:
        changes.links.append({"path": unit_link(unit), "unit": f"{UNITS}/{unit}"})
    else:
        changes.remove.append(unit_link(unit))
    return True


def _remove(changes: Changes, unit: str, host: Host) -> None:
    may_wake = is_model_unit(unit) and socket_name(unit) in host.units
    changes.stop += [unit] if host.units[unit].state != "stopped" or may_wake else []
    _enable(changes, unit, False, host)
    changes.remove += (
        [f"{place}/{unit.removesuffix('.service')}" for place in (HOMES, RECORDS, RUN_FOLDERS)]
        if is_model_unit(unit)
        else []
    )
    changes.remove.append(f"{UNITS}/{unit}")
    changes.summary.append(f"remove {unit}")


def _starts_anew(helper: str, text: str, host: Host) -> bool:
    found = host.units.get(helper)
    return not found or found.text != text or (starts_at_boot(helper) and found.state != "running")


def _converge_helpers(changes: Changes, helpers: Mapping[str, str], host: Host) -> None:
    for unit, text in helpers.items():
        found, enabled = host.units.get(unit), starts_at_boot(unit)
        _enable(changes, unit, enabled, host)
        if _starts_anew(unit, text, host):
            changes.stop += [unit] if found and found.state != "stopped" else []
            if enabled:
                changes.start.append(unit)
            if enabled:
                changes.summary.append(f"start {unit}")


def is_outdated(service: Service, settings: Settings, host: Host) -> bool:
    """Whether a process that runs now would have to start anew."""
    found = host.units.get(unit_name(service.name))
    edited = bool(found and service.text and found.process != service.process)
    return edited or _has_new_key(service, settings, host) or service.renewed or service.forgets


def _has_new_key(service: Service, settings: Settings, host: Host) -> bool:
    unit = unit_name(service.name)
    return bool(settings.key_of(service.name)) and not _key_is_current(host.keys, unit, unit in host.units)


def _converge(
    changes: Changes, service: Service, is_pending: bool, helpers: Mapping[str, str], settings: Settings, host: Host
) -> Iterator[str]:
    unit, folder = unit_name(service.name), unit_name(service.name).removesuffix(".service")
    found, new_key = host.units.get(unit), _has_new_key(service, settings, host)
    is_up = bool(found and found.state != "stopped")
    changes.keys += (
        [{"path": f"{KEYS}/{unit}", "model": service.name, "group": "root", "mode": "0600"}] if new_key else []
    )
    # systemd does not start a socket while its service runs.
    new_socket = (socket := socket_name(unit)) in helpers and _starts_anew(socket, helpers[socket], host)
    if service.state == "down":
        if is_up and (new_key or new_socket):
            changes.stop.append(unit)
        if is_up and new_key:
            yield f"stop {service.name}, which would go on with its old key"
        return
    if service.state == "waiting":
        changes.stop += [unit] if is_up and (new_key or new_socket) else []
        if new_key or not (is_up or socket in helpers):
            changes.queue.append(unit)
            yield f"{'give a new key to' if new_key else 'start'} {service.name}, which waits for its memory"
        return
    enabling = _enable(changes, unit, service.state == "started", host)
    outdated = is_outdated(service, settings, host)
    changes.remove += [f"{RECORDS}/{folder}/{START_RECORD}"] if service.forgets else []
    if service.state == "on_demand":
        # While its socket listens, a request would start the old unit again. So it is stopped after the writing.
        if found and new_socket:
            changes.stop.append(unit)
        starts = bool(not found or is_pending or found.load_failed)
    else:
        stops = outdated or service.state == "stopped" or bool(found and found.state == "failed")
        # A request may start a sleeping one at any time.
        if stops and (is_up or socket in host.units):
            changes.stop.append(unit)
        starts = service.state == "started" and (not found or outdated or found.state != "running")
    if starts:
        changes.start.append(unit)
        how = f"{'restart' if unit in changes.stop else 'start'} {service.name}"
        yield f"load {service.name} once, for a first answer" if service.state == "on_demand" else how
    elif unit in changes.stop and service.state == "stopped":
        changes.remove.append(f"{RUN_FOLDERS}/{folder}")  # it may still reserve the model's memory
        yield f"stop {service.name}"
    elif enabling or new_key or (service.text and (not found or found.text != service.text)):
        yield f"write the unit of {service.name}, which stays {'stopped' if service.state == 'stopped' else 'up'}"


def _key_is_current(keys: Mapping[str, bool] | None, unit: str, deployed: bool) -> bool:
    return deployed if keys is None else keys.get(unit, False)  # without root, a plan cannot see the keys
