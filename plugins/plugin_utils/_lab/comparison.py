"""What no host can tell from its own plan: that another name is the same machine, or that it has the last replica."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypedDict

from .._planner.plan import Plan
from .._types.problems import Problem, error, listed, some, warning


class HostSummary(TypedDict):
    machine: str | None
    set_up_as: str | None  # the inventory's name for it in the last run
    # Each of these holds the names that clients ask for.
    live: list[str]  # a model serves it, or will
    off: list[str]  # a model should serve it, and neither runs nor will start
    interrupted: list[str]  # all that serves it here restarts at once


def summary_of(plan: Plan) -> HostSummary:
    host = plan.host
    if not host or host.assumed:
        return {"machine": None, "set_up_as": None, "live": [], "off": [], "interrupted": []}
    infos = {name: one.info for name, one in host.deployed.items() if one.started and one.info and one.info.url}
    starting = [m.saved.info for m in plan.models if m.spec.unit in plan.changes.start and m.saved.info]
    live = {name for info in starting if info.url for name in info.names}
    live |= {name for model, info in infos.items() if host.serves(model) for name in info.names}
    return {
        "machine": host.machine.identity,
        "set_up_as": host.state.host,
        "live": sorted(live),
        "off": sorted({name for info in infos.values() for name in info.names} - live),
        "interrupted": plan.interrupted,
    }


def check_machines(machines: Mapping[str, str | None]) -> Iterator[Problem]:
    names = defaultdict(list)
    for name, machine in sorted(machines.items()):
        names[machine].append(name)
    for machine, twins in names.items():
        if machine and twins[1:]:
            message = f"{listed(twins)} are one machine, and each name would undo what another sets up."
            yield error(None, "input", f"{message} Keep one name in the inventory, or correct `ansible_host`.")


def check_names(hosts: Mapping[str, HostSummary], takes_part: Callable[[str], bool]) -> Iterator[Problem]:
    """A host's earlier name tells of a twin that is outside this run."""
    seen = {name: host["machine"] for name, host in hosts.items() if host["machine"]}
    yield from check_machines(seen)
    for name, host in sorted(hosts.items()):
        if (earlier := host["set_up_as"]) and earlier not in seen and earlier != name and takes_part(earlier):
            yield error(
                None,
                "input",
                f"{name} was set up as {earlier}, which is still in the inventory, so the two may be one machine. Keep "
                "one name, or correct `ansible_host`. If they are two, run on both at once, without `llm_serial`.",
            )


def check_last_replicas(
    hosts: Mapping[str, HostSummary], unseen: Mapping[str, Collection[str]], silent: Collection[str]
) -> Iterator[Problem]:
    """`unseen` has the names that each of the other hosts should serve. Those that are not `silent` count as live."""
    for host, summary in sorted(hosts.items()):
        for name in summary["interrupted"]:
            listing = {other for other, names in unseen.items() if name in names}
            live = {other for other, one in hosts.items() if other != host and name in one["live"]}
            off = listing & {*silent} | {other for other, one in hosts.items() if name in one["off"]}
            if off and not live and listing <= off:
                yield warning(
                    None,
                    "host",
                    f"{host} restarts the last live replica of {name}, as there is none on {some(off)} now. Its "
                    "clients get no answer until it is back. To avoid that, bring the other back before this edit.",
                )
