"""What is wrong with a host itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ...module_utils._contract.paths import (
    CARDS_UNIT,
    COMMAND,
    LENDING_UNIT,
    POWER_UNIT,
    PYTHON,
    TARGET,
    UNIT_HEADER,
    UNITS,
    socket_name,
)
from .._changes.difference import Changes
from .._changes.rollback import may_reload
from .._config.settings import Settings
from .._engines.base.layout import Placement
from .._install.jobs import Job
from .._render.address_filter import has_open_side_ports, shut_out
from .._types.host import Host
from .._types.problems import GIB, Problem, error, gib, listed, warning
from .._types.spec import ModelSpec
from .models import PlannedModel

_SPARE_DISK = GIB // 2


def check_machine(specs: Sequence[ModelSpec], settings: Settings, host: Host, *, applying: bool) -> Iterator[Problem]:
    if host.assumed or not specs:
        return
    machine, names = host.machine, listed(spec.name for spec in specs[:5])
    faults = {
        "systemd is not its init. Use a real machine or a VM, not a container": not machine.systemd,
        f"its systemd is {machine.systemd}. Upgrade to 245 or later (Ubuntu 20.04)": (machine.systemd or 245) < 245,
        f"it has no {PYTHON}. Install the package python3": not machine.python,
        "this run is not root there. Set `become: true` on the play": applying and not machine.root,
    }
    for cause in [cause for cause, applies in faults.items() if applies][:1]:
        yield error(None, "host", f"This host cannot serve {names}: {cause}.")
    owners = {
        unit: spec.name for spec in specs for unit in (spec.unit, *([socket_name(spec.unit)] if spec.on_demand else []))
    }
    for unit in (TARGET, CARDS_UNIT, POWER_UNIT, LENDING_UNIT, *owners):
        if unit in host.units and not host.units[unit].ours:
            yield error(
                owners.get(unit),
                "host",
                f"{UNITS}/{unit} is masked, or someone else's. Move it away, and it will be ours.",
            )
    if UNIT_HEADER not in (host.command or UNIT_HEADER):
        yield warning(None, "host", f"{COMMAND} is someone else's, so our command is not installed.")
    if host.prefix_owner:
        message = f"{host.prefix_owner} is not root's, so its owner can change what root runs from {settings.prefix}."
        yield warning(None, "host", f"{message} Name another `llm_prefix`.")
    if machine.systemd and not machine.user_namespaces and len(specs) > 1:
        message = "User namespaces are turned off, so one model can read another's key."
        yield warning(None, "host", f"{message} Raise `user.max_user_namespaces` with sysctl.")
    if not host.has_metrics_dir:
        yield error(
            None, "host", f"{settings.metrics_dir} does not exist. Install node_exporter, or correct `llm_metrics_dir`."
        )
    for spec in specs:
        if machine.enforces_selinux and spec.spans and spec.serves and spec.hosts[0] == host.name:
            yield (warning if "host" in spec.ignore else error)(
                spec.name,
                "host",
                "It spans hosts, and SELinux here keeps systemd's proxy from passing its clients on. "
                "Put a host first in `hosts` that does not enforce SELinux, or serve it on one host.",
            )
        for path in found.drop_ins if (found := host.our_unit(spec.name)) else ():
            yield warning(spec.name, "host", f"{path} changes its unit. That file is not ours, and is left as it is.")


def _together(models: Sequence[PlannedModel], size: Callable[[Placement], int]) -> int:
    """On-demand models can take turns."""
    always = sum(size(model.placement) for model in models if model.spec.state == "started")
    return always + max((size(model.placement) for model in models if model.spec.on_demand), default=0)


def check_ram(models: Sequence[PlannedModel], host: Host) -> Iterator[Problem]:
    """Only weights and caches refuse a model. The processes are a guess, and prompt caches fill slowly, if ever."""
    has, held = f"the host has {gib(host.cpu.total)}", _together(models, lambda one: one.held_in_ram)
    if any(model.placement.held_in_ram > host.cpu.available for model in models):
        return  # that model has been told
    if held > host.cpu.available:
        holders = [model for model in models if model.spec.serves and model.placement.held_in_ram]
        message = (
            f"Together, {listed(model.spec.name for model in holders)} keep {gib(held)} of weights and caches in RAM; "
            f"{has}. Put more on the cards, lower `context`, or take a model off."
        )
        new = [one.spec for one in holders if not host.serves(one.spec.name) and "host" not in one.spec.ignore]
        yield error(new[0].name, "host", message) if new else warning(None, "host", message)
    elif (need := _together(models, lambda one: one.ram)) > host.cpu.available:
        message = f"With their processes, the models need about {gib(need)} of RAM; {has}."
        yield warning(None, "host", f"{message} Take a model off, or make some of them `on_demand`.")
    elif (most := _together(models, lambda one: one.ram + one.layout.spare_ram(one.fit.context))) > host.cpu.available:
        message = f"With their caches of earlier prompts, the models may fill {gib(most)} of RAM; {has}."
        yield warning(None, "host", f"{message} Lower `cache-ram` in their `args`, which is in MiB.")


def check_state(host: Host) -> Iterator[Problem]:
    if host.state_fault:
        yield warning(None, "host", f"{host.state_fault}. It is rebuilt from the units, with their cards and ports.")


def check_containers(changes: Changes, host: Host) -> Iterator[Problem]:
    """Only for a host's last plan: a container is passing, and must not make the lab place a model elsewhere."""
    obstacles = [container["obstacle"] for container in host.containers if container["obstacle"]]
    for obstacle in obstacles if obstacles and may_reload(changes) else ():
        yield error(None, "host", obstacle)


def check_store(model: PlannedModel, host: Host) -> Iterator[Problem]:
    folders = [job.folder for job in model.jobs if job.for_weights]
    for store, reason in host.closed_stores.items():
        if any(folder.startswith(f"{store}/") for folder in folders):
            report = warning if "weights" in model.spec.ignore else error
            yield report(model.spec.name, "weights", f"{reason} Or name another `llm_weights_dir`.")


def check_filter(model: PlannedModel) -> Iterator[Problem]:
    spec = model.placement.options.spec
    is_admitted = any(name == "IPAddressAllow" for name, _ in spec.systemd)
    if not is_admitted and (hosts := shut_out(spec.media_domains, model.service.allowed)):
        cause = "The address filter of its nodes" if spec.spans else "`llm_allow_from`"
        yield warning(
            spec.name,
            "exposure",
            f"{cause} may keep it from fetching from {listed(hosts)}. "
            "Admit their addresses, and a name server's, in `systemd: {IPAddressAllow: ...}`.",
        )
    is_open = model.service.allowed is None and has_open_side_ports(model.placement.options, None)
    if is_open and spec.media_domains and not model.service.takes_descriptors:
        yield warning(
            spec.name,
            "exposure",
            "Before systemd 247, a name in `media_domains` leaves the ports of its workers open to the network. "
            "Give addresses there, or close those ports with a firewall.",
        )


def check_installing(jobs: Sequence[Job], settings: Settings, host: Host) -> Iterator[str]:
    """What stands in the way of these jobs."""
    machine = host.machine
    if jobs and machine.architecture != "x86_64":
        yield f"Our engines are for x86_64, and this host is {machine.architecture}. Name your own in `llm_engines`."
    if jobs and host.missing_packages and not machine.package_manager and not settings.bundle:
        yield f"The host lacks {listed(host.missing_packages)}, and has no apt or dnf. Install their equivalents."
    places = {
        False: ("prefix", settings.prefix, "llm_prefix"),
        True: ("weights", settings.weights_dir, "llm_weights_dir"),
    }
    needs: Counter[int] = Counter()
    for job in jobs:
        needs[host.disks[places[job.for_weights][0]].device] += job.disk
    for device, need in needs.items():
        here = [place for place in places.values() if host.disks[place[0]].device == device]
        free = host.disks[here[0][0]].free
        if need + _SPARE_DISK > free:
            yield (
                f"The disk of {listed(place[1] for place in here)} has {gib(free)} free, and this run needs "
                f"{gib(need + _SPARE_DISK)}. Make room, or set {listed((f'`{place[2]}`' for place in here), 'or')}."
            )
