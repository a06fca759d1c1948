"""Hosts for the replicas that have none: the hardest first, and then every way, where the lab is small enough.

The search stops after a fixed amount of work, never of time, so that the same input always gives the same plan.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._planner.plan import Plan
from .._types.problems import Problem
from .member import Member, Models
from .ranking import Ease, Rank, Ranking
from .wanted import Wanted

NEAREST = 8  # hosts that are asked although the estimate says no
_SAME_REFUSALS = 12  # after which the fault is taken for the model's
_COMPARED = 4  # hosts that take it only at a cost to their other models
_SMALL_LAB = 256  # replicas times hosts
_PLANS_TO_TRY = 2_000


@dataclass
class Outcome:
    added: dict[str, Models] = field(default_factory=dict)  # by host
    unplaced: list[Wanted] = field(default_factory=list)  # once for each replica


@dataclass(frozen=True)
class Search:
    members: Mapping[str, Member]  # that can take models
    kept: Mapping[str, Models]
    leaving: Mapping[str, Collection[str]]  # by host, the models whose room is not to be had in this run
    ranking: Ranking

    def run(self, replicas: Sequence[Wanted]) -> Outcome:
        alone = {model: self.ranks(model, {}) for model in dict.fromkeys(replicas)}
        queue = sorted(replicas, key=lambda model: _difficulty(model, alone[model]))
        best = self._greedy(queue)
        if not best.unplaced:
            return best
        possible = {model: self._hosts_for(model, alone[model]) for model in dict.fromkeys(best.unplaced)}
        hopeless = Counter(replicas) - Counter({model: possible.get(model, model.replicas) for model in alone})
        if len(best.unplaced) <= hopeless.total():
            return best
        queue = sorted((Counter(queue) - hopeless).elements(), key=lambda model: model not in possible)
        again = self._greedy(queue)
        if again.unplaced and len(queue) * len(self.members) <= _SMALL_LAB:
            limit = self._plans_made() + _PLANS_TO_TRY
            again = self._exhaustive(queue, {}, set(), limit) or again
        again.unplaced += hopeless.elements()
        return min(best, again, key=lambda outcome: len(outcome.unplaced))

    def plan(self, host: str, added: Models) -> Plan:
        return self.members[host].plan(self.kept[host] | added, self.leaving.get(host, ()))

    def objection(self, host: str, added: Models) -> Problem | None:
        return self.members[host].objection(self.kept[host], added, self.leaving.get(host, ()))

    def ranks(self, model: Wanted, added: Mapping[str, Models]) -> list[Rank]:
        ranks = []
        for host in model.specs.keys() & self.members.keys():
            others = added.get(host, frozenset())
            if all(other.name != model.name for other in others | self.kept[host]):
                leaving = [name for name in self.leaving.get(host, ()) if name != model.name]
                plan = self.members[host].plan(self.kept[host] | others, leaving)
                ranks.append((host, plan))
        return sorted(self.ranking.rank(model, self.members[host], plan) for host, plan in sorted(ranks))

    def _takers(self, model: Wanted, ranks: Sequence[Rank], added: Mapping[str, Models]) -> Iterator[Rank]:
        unlikely, refusals = [rank for rank in ranks if rank.is_unlikely][:NEAREST], Counter[str]()
        # Unlike cards on a sound host still come before a host with a fault, or with no card.
        likely = [rank for rank in ranks if not rank.is_unlikely]

        def precedence(rank: Rank) -> tuple[bool, ...]:
            lends = model.replicas == 1 and not rank.is_unlikely and self.members[rank.host].lends_all
            return rank.has_fault, rank.for_want_of_cards, rank.is_unlikely, lends

        for rank in sorted([*likely, *unlikely], key=precedence):
            if not (problem := self.objection(rank.host, added.get(rank.host, frozenset()) | {model})):
                yield rank
            elif problem.lack is None:
                refusals[problem.message] += 1
                if refusals[problem.message] == _SAME_REFUSALS:
                    return

    def _hosts_for(self, model: Wanted, ranks: Sequence[Rank]) -> int:
        """How many of its replicas would have a host if no other model wanted one."""
        return len(list(zip(range(model.replicas), self._takers(model, ranks, {}), strict=False)))

    def _greedy(self, queue: Sequence[Wanted]) -> Outcome:
        outcome = Outcome()
        for model in queue:
            if model not in outcome.unplaced and (host := self._best_host(model, outcome.added)):
                outcome.added[host] = outcome.added.get(host, frozenset()) | {model}
            else:
                outcome.unplaced.append(model)
        return outcome

    def _best_host(self, model: Wanted, added: Mapping[str, Models]) -> str | None:
        costs: list[tuple[bool, bool, tuple[int, ...], int, str]] = []
        for rank in self._takers(model, self.ranks(model, added), added):
            others = added.get(rank.host, frozenset())
            before, after = _burden(self.plan(rank.host, others)), _burden(self.plan(rank.host, others | {model}))
            cost = tuple(max(new - old, 0) for new, old in zip(after, before, strict=True))
            costs.append((rank.has_fault, rank.for_want_of_cards, cost, len(costs), rank.host))
            # A host where it surely fits whole is worth asking all the others.
            if not any(cost) or sum(not any(one[2][:2]) for one in costs) == _COMPARED:
                break
        return min(costs)[-1] if costs else None

    def _exhaustive(
        self, queue: Sequence[Wanted], added: dict[str, Models], failed: set[object], limit: int
    ) -> Outcome | None:
        if not queue:
            return Outcome(added)
        if (key := frozenset(added.items())) in failed or self._plans_made() + len(failed) // 10 > limit:
            return None
        model = queue[0]
        for rank in self._takers(model, self.ranks(model, added), added):
            tried = {**added, rank.host: added.get(rank.host, frozenset()) | {model}}
            if found := self._exhaustive(queue[1:], tried, failed, limit):
                return found
        failed.add(key)
        return None

    def _plans_made(self) -> int:
        return sum(member.plans_made for member in self.members.values())


def _burden(plan: Plan) -> tuple[int, ...]:
    tight, spills, short, disturbed = plan.strain
    return tight, spills, len(plan.waiting), plan.exposed, short, disturbed


def _difficulty(model: Wanted, ranks: Sequence[Rank]) -> tuple[object, ...]:
    """Those with the fewest hosts to spare go first, and of them those that need the largest cards."""
    easy = [rank for rank in ranks if rank.ease <= Ease.SHARING and not rank.for_want_of_cards]
    size = min((rank.size for rank in easy), default=0)
    return not model.spec.serves, model.spec.on_demand, len(easy) - model.replicas, -size, model.name
