"""Which cards a borrower gets. Nothing here does I/O."""

from __future__ import annotations

import itertools
from enum import IntEnum
from typing import Collection, NamedTuple, Sequence

_MOST_TRIED = 20_000  # more than there are ways on sixteen cards


class Harm(IntEnum):
    """Of taking a model's card."""

    ASLEEP = 0
    IDLE_WITH_REPLICA = 1
    IDLE = 2
    BUSY_WITH_REPLICA = 3
    BUSY = 4


class Tenant(NamedTuple):
    name: str
    harm: Harm


class Lendable(NamedTuple):
    uuid: str
    kind: str | None
    tenants: frozenset[Tenant]
    linked: frozenset[str] = frozenset()  # the cards that it has NVLink to
    has_strangers: bool = False  # who hold memory that we cannot free


def choose(count: int, candidates: Sequence[Lendable]) -> list[str]:
    ordered = sorted(candidates, key=lambda card: _cost([card], ()))
    ways = itertools.islice(itertools.combinations(ordered, count), _MOST_TRIED)
    free = {card.uuid for card in candidates}
    best = min(ways, key=lambda cards: _cost(cards, free))
    return [card.uuid for card in candidates if card in best]


def _cost(cards: Sequence[Lendable], free: Collection[str]) -> tuple[int, ...]:
    """A link is worth more than an idle model, and less than a busy one that has no other replica."""
    harms = [tenant.harm for tenant in {tenant for card in cards for tenant in card.tenants}]
    chosen = {card.uuid for card in cards}
    links_within = sum(len(card.linked & chosen) for card in cards)
    links_cut = sum(len((card.linked - chosen).intersection(free)) for card in cards)
    worst, *others = (harms.count(harm) for harm in reversed(Harm))
    kinds = len({card.kind for card in cards})
    return (sum(card.has_strangers for card in cards), worst, -links_within, *others, kinds, links_cut)
