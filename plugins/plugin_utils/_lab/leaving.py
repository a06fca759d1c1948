"""Models that serve on a host, and are to serve elsewhere. They go last, unless their room is needed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .._types.problems import Problem, warning
from .holdings import Lab
from .member import Member, Models
from .wanted import Wanted


def leaving_from(member: Member, staying: Models, wanted: Mapping[str, Wanted]) -> list[str]:
    names = (member.host.deployed.keys() & wanted.keys()) - {model.name for model in staying}
    return sorted(
        name for name in names if member.holds(name) and member.host.serves(name) and wanted[name].spec.serves
    )


def must_wait(model: Wanted, holders: Sequence[str], lab: Lab, absent_gateways: Collection[str]) -> str | None:
    """Why this run cannot hand it over."""
    if len(holders) < model.replicas:
        return "no other host takes its place"
    if all(host in lab.absent for host in holders):
        return f"{holders[0]} {lab.absent[holders[0]]}"
    if faulty := [host for host in holders if host in lab.members and lab.members[host].fault]:
        return f"{faulty[0]} has a fault"
    return f"the gateway on {min(absent_gateways)} is outside this run and cannot follow" if absent_gateways else None


@dataclass
class Departures:
    """From one host."""

    last: dict[str, Sequence[str] | None] = field(default_factory=dict)  # as `Share.leaving`
    first: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def departures(
    member: Member, kept: Models, added: Models, successors: Mapping[str, Sequence[str] | str], firm: Collection[str]
) -> Departures:
    """`successors` has each leaving model's new hosts, or why it must wait. Those in `firm` keep their room."""
    found = Departures()
    for name in sorted(successors, key=lambda name: name not in firm):
        hosts = successors[name]
        if name not in firm and _is_in_the_way(member, kept, added, [*found.last], name):
            found.first.append(name)
            message = f"It stops on {member.name} before it answers elsewhere, as its room there is needed."
            found.problems.append(warning(name, "memory", message))
        elif isinstance(hosts, str):
            found.last[name] = None
            found.problems.append(warning(name, "host", f"It stays on {member.name} for now, as {hosts}."))
        else:
            found.last[name] = hosts
    return found


def _is_in_the_way(member: Member, kept: Models, added: Models, others: Sequence[str], name: str) -> bool:
    without, beside = (member.plan(kept | added, names) for names in (others, [*others, name]))
    return len(beside.errors) > len(without.errors) or bool(added and member.objection(kept, added, [*others, name]))
