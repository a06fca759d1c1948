"""The plan of the lab: which hosts run which of its models."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._contract.state import Assignment
from .._planner.locate import sources_of
from .._planner.share import Share
from .._types.problems import Problem, some, warning
from .._types.spec import HubId
from .checks import check_absent, check_departed, check_hosts, check_left_behind, check_unsure
from .holdings import Holdings, Lab, holdings_of
from .leaving import departures, leaving_from, must_wait
from .member import Member, Models, in_order
from .participants import Participant
from .ranking import Ranking
from .records import merged, revised
from .refusals import explain
from .search import Outcome, Search
from .wanted import MatchHosts, Wanted, gather
from .weights import like_deployed, with_quantizations


@dataclass(frozen=True)
class LabPlan:
    lab: Lab
    wanted: Sequence[Wanted]
    holders: Mapping[str, Sequence[str]]  # hosts, by model
    shares: Mapping[str, Share]  # by host that is present
    assignment: Assignment
    problems: Sequence[Problem] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]


def _read(hosts: Mapping[str, Participant], match: MatchHosts) -> tuple[Lab, list[Wanted], list[Problem]]:
    members = {name: Member(one.surveyed) for name, one in sorted(hosts.items()) if one.surveyed}
    absent = {name: one.absence for name, one in sorted(hosts.items()) if one.absence}
    refresh = {name for one in hosts.values() if not one.absence for name in one.settings.refresh}
    lab = Lab(members, absent, merged(member.host.state.lab for member in members.values()), refresh)
    settings = {name: one.settings for name, one in hosts.items()}
    # A host whose list cannot be read still has its models.
    usual = next((settings[name].lab_models for name in sorted(settings) if settings[name].lab_models), None)
    settings |= {name: replace(one, lab_models=usual) for name, one in settings.items() if not one.lab_models}
    return lab, *gather(settings, match)


def is_fully_placed(hosts: Mapping[str, Participant], match: MatchHosts) -> bool:
    """Whether every replica has its host, so that the hosts outside the run need not be asked."""
    lab, wanted, _ = _read(hosts, match)
    return lab.is_fully_placed(wanted)


def plan_lab(hosts: Mapping[str, Participant], match: MatchHosts, absent_gateways: Collection[str] = ()) -> LabPlan:
    lab, wanted, problems = _read(hosts, match)
    problems += check_departed(lab, match("all"))
    holdings = holdings_of(lab, wanted)
    missing = {model: model.replicas - len(holdings.staying[model.name]) for model in wanted}
    unsure = [model for model in wanted if missing[model] and _may_be_elsewhere(model, lab, holdings)]
    replicas = [model for model in wanted if model not in unsure for _ in range(missing[model])]
    by_name, firm = {model.name: model for model in wanted}, set[str]()
    while True:
        search, outcome = _place(replicas, lab, holdings, by_name, firm)
        holders, shortages = _holders(lab, holdings, search, outcome)
        successors = {
            name: must_wait(by_name[name], hosts, lab, absent_gateways)
            or [one for one in hosts if one not in lab.absent]
            for name, hosts in holders.items()
        }
        given = {member.name: outcome.added.get(member.name, frozenset()) for member in lab.present}
        moves = {}
        for host, added in given.items():
            member, kept = lab.members[host], holdings.kept[host]
            leaving = {name: successors[name] for name in leaving_from(member, kept | added, by_name)}
            moves[host] = departures(member, kept, added, leaving, firm)
        # One that would stop here and start nowhere keeps its room, and the others are placed again.
        if not (
            stranded := {name for one in moves.values() for name in one.first if isinstance(successors[name], str)}
        ):
            break
        firm |= stranded

    problems += [*shortages, *check_absent(lab, holders), *check_unsure(unsure, lab), *check_hosts(search, outcome)]
    problems += [*check_left_behind(lab, holders), *(problem for one in moves.values() for problem in one.problems)]
    assignment = revised(lab.record, {*lab.members, *(host for host in lab.record.hosts if host in hosts)}, holders)
    errors = [problem for problem in problems if problem.severity == "error"]
    shares = {
        host: replace(
            _share(lab.members[host], holdings.kept[host] | added, moves[host].last),
            assignment=assignment,
            errors=errors,
        )
        for host, added in given.items()
    }
    return LabPlan(lab, wanted, holders, shares, assignment, problems)


def _holders(
    lab: Lab, holdings: Holdings, search: Search, outcome: Outcome
) -> tuple[dict[str, list[str]], list[Problem]]:
    holders, problems = {name: list(hosts) for name, hosts in holdings.staying.items()}, []
    for host, models in outcome.added.items():
        for model in models:
            holders[model.name].append(host)
    for model in dict.fromkeys(outcome.unplaced):
        problems += _with_fewer_replicas(model, holders[model.name], lab, search, outcome)
    return {name: sorted(found) for name, found in holders.items()}, problems


def _may_be_elsewhere(model: Wanted, lab: Lab, holdings: Holdings) -> bool:
    """A replica that leaves a host which has answered is known not to be on a silent one."""
    known = sum(member.holds(model.name) for member in lab.members.values())
    is_counted = max(known, len(holdings.staying[model.name])) >= model.replicas
    return bool(lab.unknown(model)) and not is_counted and model.name not in lab.refresh


def _place(
    replicas: Sequence[Wanted], lab: Lab, holdings: Holdings, wanted: Mapping[str, Wanted], firm: Collection[str]
) -> tuple[Search, Outcome]:
    members = {member.name: member for member in lab.present}
    leaving = {host: leaving_from(member, holdings.kept[host], wanted) for host, member in members.items()}
    gentle = Search(members, holdings.kept, leaving, Ranking())

    def place(models: Sequence[Wanted]) -> tuple[Search, Outcome]:
        """The room of a model that moves is taken only where there is no other way."""
        outcome = gentle.run(models)
        if outcome.unplaced and any(leaving.values()):
            abrupt = replace(
                gentle, leaving={host: [*filter(firm.__contains__, names)] for host, names in leaving.items()}
            )
            if len((other := abrupt.run(models)).unplaced) < len(outcome.unplaced):
                return abrupt, other
        return gentle, outcome

    if replicas and members:
        repositories = lab.present[0].surveyed.repositories
        same = {model: like_deployed(model, lab, repositories) for model in dict.fromkeys(replicas)}
        replicas = with_quantizations([same[model] for model in replicas], repositories, place)
    return place(replicas)


def _with_fewer_replicas(
    model: Wanted, holders: list[str], lab: Lab, search: Search, outcome: Outcome
) -> list[Problem]:
    """A refreshed replica that finds no host goes back to the absent one that has it."""
    former = [host for host in lab.holders(model) if host in lab.absent and host not in holders]
    holders += former[: model.replicas - len(holders)]
    could = [host for host in lab.absent if host in model.specs and host not in holders]
    alone, nothing = frozenset([model]), frozenset[Wanted]()
    hopes = [host for host in could if host not in lab.members or not lab.members[host].objection(nothing, alone)]
    is_complete = len(holders) == model.replicas
    if not search.ranks(model, outcome.added):
        message = f"It has {len(holders)} of its {model.replicas} replicas, as no other host of this run may take it."
        return [] if is_complete else [warning(model.name, "host", f"{message} Run again with {some(could)}.")]
    problem = explain(model, search, outcome)
    if is_complete:
        return [warning(model.name, problem.check, f"It stays on {some(former)}. {problem.message}")]
    if hopes and problem.check != "input":
        return [warning(model.name, problem.check, f"{problem.message} Or run again with {some(hopes)}.")]
    return [problem]


def _share(member: Member, models: Models, leaving: Mapping[str, Sequence[str] | None]) -> Share:
    specs = [model.specs[member.name] for model in in_order(models)]
    chosen = {
        spec.name: [spec.model.quantization or "", spec.chosen]
        for spec in specs
        if spec.chosen and isinstance(spec.model, HubId)
    }
    # So that the host's own plan is made for the same commits, and need not ask the hub again.
    sources = [source for spec in [*specs, *member.settings.models] for source in sources_of(spec)]
    prefixes = tuple(f"{source}@" for source in sources if isinstance(source, HubId))
    known = member.surveyed.repositories.known if prefixes else {}
    described = {label: one for label, one in known.items() if label.startswith(prefixes)}
    described |= {label: one for model in in_order(models) for label, one in model.described.items()}
    return Share([spec.name for spec in specs], leaving, chosen, described)
