"""Which waiting request gets a replica's free place. Nothing here does I/O, and the clock is handed in.

The highest priority goes first, then the key with the least running, and then the key whose last turn is longest ago.
So that no request waits for ever, one place in ten goes to the request that has been passed over most.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Callable, Collection, Iterable, Iterator, Sequence

from .._relay import limits
from .._relay.errors import HttpError
from .replicas import Replica, Replicas
from .users import User, too_many

_RANKS = {"high": 0, "normal": 1, "low": 2}
_PASSES = 9
_RETRY_SECONDS = 10


@dataclass(eq=False)
class Ticket:
    user: User
    name: str  # of the model
    needs_place: bool = True
    only: Replica | None = None
    home: Replica | None = None  # it has the cache of this conversation
    patience: float = 0  # the seconds that this cache is worth
    tried: dict[Replica, HttpError | None] = field(default_factory=dict)
    replica: Replica | None = None  # once it has its place
    on_place: Callable[[], object] = lambda: None
    since: float = 0
    passes: int = 0
    # An overdue ticket of low priority keeps a free place empty until there is a second, each time for twice as long.
    hold_seconds: float = 1
    holds_until: float | None = None


@dataclass
class _Line:
    """The tickets for one name."""

    by_user: dict[str, list[Ticket]] = field(default_factory=dict)  # the oldest first
    length: int = 0
    turns: dict[str, int] = field(default_factory=dict)  # by user, their last
    in_order: int = 0  # the places that were given since one went to an overdue ticket


@dataclass(frozen=True)
class _Claim:
    ticket: Ticket
    replicas: Sequence[Replica]  # each has a free place
    is_barred: bool  # from the last free place


class Queue:
    def __init__(self, replicas: Replicas, clock: Callable[[], float]) -> None:
        self._replicas, self._clock, self._turns = replicas, clock, itertools.count(1)
        self._lines: dict[str, _Line] = defaultdict(_Line)
        self._waiting_for: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not self._waiting_for

    def waiting(self, name: str) -> int:
        return self._lines[name].length if name in self._waiting_for else 0

    def enter(self, ticket: Ticket) -> None:
        line, ticket.since = self._lines[ticket.name], self._clock()
        if self.is_empty and (claim := self._claim_of(ticket, ticket.since)) and not claim.is_barred:
            self._seat(ticket, min(claim.replicas, key=_load) if claim.replicas[1:] else claim.replicas[0])
            return
        own = len(line.by_user.get(ticket.user.name, ()))
        if line.length >= limits.WAITING and own * len(line.by_user) >= limits.WAITING:
            raise too_many(f"{line.length} requests are waiting for this model, and {own} are yours.", _RETRY_SECONDS)
        self._line_up(ticket, own)
        self._serve_beside(ticket.name)

    def enter_again(self, ticket: Ticket) -> None:
        """Its replica has not taken it."""
        replica = self._vacate(ticket)
        self._line_up(ticket, 0)
        self._serve_beside(ticket.name, replica)

    def leave(self, ticket: Ticket) -> None:
        if not (replica := self._vacate(ticket)):
            self._take_out(ticket)
        if self._waiting_for:
            self._serve_beside(ticket.name, replica)

    def serve(self) -> None:
        """Call it as time passes and replicas change."""
        for name in list(self._waiting_for):
            self._serve_beside(name)

    def candidates(self, ticket: Ticket) -> Sequence[Replica]:
        found = self._replicas.by_name.get(ticket.name, [])
        return [one for one in found if one is ticket.only] if ticket.only else found

    def usable(self, ticket: Ticket) -> list[Replica]:
        return [one for one in self._replicas.usable(self.candidates(ticket)) if one not in ticket.tried]

    def _line_up(self, ticket: Ticket, position: int) -> None:
        if not ticket.needs_place and (found := self._replicas.best(self.usable(ticket))):
            self._seat(ticket, min(found, key=_load))
            return
        line = self._lines[ticket.name]
        line.by_user.setdefault(ticket.user.name, []).insert(position, ticket)
        line.length += 1
        self._waiting_for.add(ticket.name)

    def _take_out(self, ticket: Ticket) -> None:
        line = self._lines[ticket.name]
        line.by_user[ticket.user.name].remove(ticket)
        if not line.by_user[ticket.user.name]:
            del line.by_user[ticket.user.name]
        line.length -= 1
        if not line.length:
            self._waiting_for.remove(ticket.name)

    def _vacate(self, ticket: Ticket) -> Replica | None:
        replica, ticket.replica = ticket.replica, None
        if replica and ticket.needs_place:
            replica.open_requests -= 1
            replica.open_by_user[ticket.user.name] -= 1
        return replica

    def _serve_beside(self, name: str, freed: Replica | None = None) -> None:
        """A replica may have several names, and their tickets compete for its places."""
        names = {name}
        if self._waiting_for != names:
            for replica in filter(None, [freed, *self._replicas.by_name.get(name, ())]):
                names.update(replica.report.names)
        while claims := list(self._claims(sorted(names & self._waiting_for))):
            if not (chosen := self._next_of(claims)):
                return
            self._give(chosen, claims)

    def _claims(self, names: Iterable[str]) -> Iterator[_Claim]:
        """Of each key, the oldest ticket that a free place would suit."""
        now = self._clock()
        for name in names:
            replicas = self._replicas.by_name.get(name, ())
            if not any(one.free_places and one.takes_requests for one in replicas):
                continue
            for tickets in self._lines[name].by_user.values():
                yield from self._first_claims(tickets, now)

    def _first_claims(self, tickets: Sequence[Ticket], now: float) -> Iterator[_Claim]:
        """Behind one that is barred, a ticket for other replicas may not be."""
        claims = filter(None, (self._claim_of(ticket, now) for ticket in tickets))
        if not (first := next(claims, None)):
            return
        yield first
        if first.is_barred:
            others = (self._claim_of(ticket, now) for ticket in tickets if _scope(ticket) != _scope(first.ticket))
            yield from itertools.islice((claim for claim in others if claim and not claim.is_barred), 1)

    def _claim_of(self, ticket: Ticket, now: float) -> _Claim | None:
        usable, waited = self.usable(ticket), now - ticket.since
        best = self._replicas.best(usable)
        if not (free := [one for one in best if one.free_places]) and waited >= limits.WAKE_SECONDS:
            spare = [one for one in usable if one.state in ("asleep", "loading") and one.free_places]
            best = free = [one for one in self._replicas.best(spare) if not self._replicas.is_skipped(one)]
        is_barred = ticket.user.priority == "low" and ticket.needs_place and _has_one_of_several_left(best)
        if ticket.home and ticket.home in best and (ticket.home.free_places or waited < ticket.patience):
            free = [one for one in free if one is ticket.home]
        return _Claim(ticket, free, is_barred) if free else None

    def _next_of(self, claims: Sequence[_Claim]) -> _Claim | None:
        allowed = [claim for claim in claims if not claim.is_barred]
        overdue = max(filter(self._is_overdue, claims), key=lambda claim: claim.ticket.passes, default=None)
        if overdue and overdue.is_barred and self._holds(overdue.ticket):
            return None
        if overdue:
            self._lines[overdue.ticket.name].in_order = -1
        if overdue and not overdue.is_barred:
            return overdue
        return min(allowed, key=self._rank) if allowed[1:] else next(iter(allowed), None)

    def _is_overdue(self, claim: _Claim) -> bool:
        return claim.ticket.passes >= _PASSES and self._lines[claim.ticket.name].in_order >= _PASSES

    def _holds(self, ticket: Ticket) -> bool:
        if ticket.holds_until is None:
            ticket.holds_until = self._clock() + ticket.hold_seconds
        elif self._clock() >= ticket.holds_until:
            ticket.holds_until, ticket.hold_seconds = None, 2 * ticket.hold_seconds
        return ticket.holds_until is not None

    def _rank(self, claim: _Claim) -> tuple[float, ...]:
        ticket, user = claim.ticket, claim.ticket.user
        running = sum(one.open_by_user[user.name] for one in self._replicas.by_name[ticket.name])
        return _RANKS[user.priority], running, self._lines[ticket.name].turns.get(user.name, 0), ticket.since

    def _give(self, chosen: _Claim, claims: Collection[_Claim]) -> None:
        ticket, replica = chosen.ticket, min(chosen.replicas, key=_load)
        self._take_out(ticket)
        passed = [claim.ticket for claim in claims if replica in claim.replicas]
        for other in passed:
            other.passes += 1
        for name in {other.name for other in passed}:
            self._lines[name].in_order += 1
        self._seat(ticket, replica)

    def _seat(self, ticket: Ticket, replica: Replica) -> None:
        ticket.replica, ticket.holds_until = replica, None
        replica.turn = self._lines[ticket.name].turns[ticket.user.name] = next(self._turns)
        if ticket.needs_place:
            replica.open_requests += 1
            replica.open_by_user[ticket.user.name] += 1
        ticket.on_place()


def _scope(ticket: Ticket) -> tuple[object, ...]:
    return ticket.only, ticket.tried.keys()


def _has_one_of_several_left(replicas: Sequence[Replica]) -> bool:
    places = sum(one.places for one in replicas)
    return places > 1 and sum(one.free_places for one in replicas) == 1


def _load(replica: Replica) -> tuple[float, ...]:
    """A conversation that is between two turns counts too, as its cache takes a place."""
    resting = min(replica.conversations, replica.places) if replica.report.places else 0
    return (replica.open_requests + resting) / replica.places, replica.conversations, replica.turn
