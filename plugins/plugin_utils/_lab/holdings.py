"""Which replicas stay where they are."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ...module_utils._contract.state import Assignment
from .member import Member, Models, in_order
from .records import hosts_of
from .wanted import Wanted


@dataclass(frozen=True)
class Lab:
    members: Mapping[str, Member]  # the hosts that have answered
    absent: Mapping[str, str]  # those that this run cannot change, each with the reason; some have answered
    record: Assignment
    refresh: Collection[str]

    @property
    def present(self) -> list[Member]:
        return [member for name, member in sorted(self.members.items()) if name not in self.absent]

    def holders(self, model: Wanted) -> list[str]:
        """The hosts that have it and may keep it, those with the best claim first."""
        recorded = hosts_of(self.record, model.name)

        def claim(host: str) -> tuple[object, ...]:
            member = self.members.get(host)
            unproven = bool(member and not member.has_proven(model.name))
            return unproven, host not in recorded, not (member and member.host.serves(model.name)), host

        found = [host for host in recorded if host in model.specs and host not in self.members]
        found += [host for host, member in self.members.items() if member.holds(model.name) and host in model.specs]
        return sorted(found, key=claim)

    def unknown(self, model: Wanted) -> list[str]:
        """The silent hosts that could have it, and of which no record tells."""
        silent = (host for host in self.absent if host not in self.members)
        return [host for host in silent if host in model.specs and host not in self.record.hosts]

    def is_fully_placed(self, wanted: Sequence[Wanted]) -> bool:
        return all(one.name not in self.refresh and len(self.holders(one)) == one.replicas for one in wanted)


@dataclass
class Holdings:
    staying: dict[str, list[str]] = field(default_factory=dict)  # hosts, by model
    kept: dict[str, Models] = field(default_factory=dict)  # the same, by host that is present


def holdings_of(lab: Lab, wanted: Sequence[Wanted]) -> Holdings:
    found = Holdings({one.name: [] if one.name in lab.refresh else lab.holders(one)[: one.replicas] for one in wanted})
    by_host: dict[str, list[Wanted]] = {}
    for model in wanted:
        for host in found.staying[model.name]:
            by_host.setdefault(host, []).append(model)
    for member in lab.present:
        held = frozenset(by_host.get(member.name, ()))
        found.kept[member.name] = held if member.fault else _still_fitting(member, held)
        for model in held - found.kept[member.name]:
            found.staying[model.name].remove(member.name)
    return found


def _still_fitting(member: Member, held: Models) -> Models:
    """An unedited model stays whatever has happened to its host. An edited one stays if the host takes it."""
    edited = frozenset(filter(member.is_edited, held))
    kept = held - edited
    for model in in_order(edited):
        if not member.spec_of(model).is_auto and not member.objection(kept, frozenset([model])):
            kept |= {model}
    return kept
