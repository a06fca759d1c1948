"""Why a model found too few hosts, and what would help."""

from __future__ import annotations

import math
from collections.abc import Iterator

from .._placement.eligible import RESERVED
from .._types.problems import Problem, gib, listed, some
from .search import NEAREST, Outcome, Search
from .wanted import Wanted


def explain(model: Wanted, search: Search, outcome: Outcome) -> Problem:
    """Some host that is present must be without it."""
    objections = {
        rank.host: problem
        for rank in search.ranks(model, outcome.added)[:NEAREST]
        if (problem := search.objection(rank.host, outcome.added.get(rank.host, frozenset()) | {model}))
    }
    host = min(objections, key=lambda host: objections[host].lack or math.inf)
    problem, placed = objections[host], model.replicas - outcome.unplaced.count(model)
    start = f"Only {placed} of its {model.replicas} replicas can be placed." if placed else "No host can take it."
    nearest = f"{host} comes nearest, and is {gib(problem.lack)} short" if problem.lack else f"On {host}"
    other = f", as it would leave out {problem.model}" if problem.model not in (None, model.name) else ""
    parts = [start, f"{nearest}{other}: {problem.message}"]
    if ways := list(_ways_out(model, search, outcome, host, placed)):
        parts.append(f"Or {listed(ways, 'or')}.")
    if faults := [name for name, member in search.members.items() if member.fault and name in model.specs]:
        parts.append(f"There may be room on {some(faults)} once the fault there is mended.")
    others = sorted(model.specs.keys() & search.members.keys() - {host})
    if reserving := [name for name in others if search.plan(name, frozenset()).reserved]:
        parts.append(f"`{RESERVED}` keeps it off cards on {some(reserving)}.")
    return Problem(model.name, problem.check, problem.severity, " ".join(parts), problem.lack)


def _ways_out(model: Wanted, search: Search, outcome: Outcome, host: str, placed: int) -> Iterator[str]:
    if placed:
        yield f"set `replicas: {placed}`"
    neighbours = search.kept[host] | outcome.added.get(host, frozenset())
    if neighbours and not search.members[host].objection(frozenset(), frozenset([model])):
        always_on = [one.name for one in (*neighbours, model) if one.spec.state == "started"]
        if always_on:
            yield f"give {some(always_on)} `state: on_demand`, so that they take turns"
        if deployed := sorted(one.name for one in search.kept[host]):
            yield f"let deployed models make way, with `-e llm_refresh={','.join(deployed)}`"
