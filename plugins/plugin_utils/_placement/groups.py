"""Groups of cards that are worth trying. There are too many to try all: 16 cards make 12870 groups of 8."""

from __future__ import annotations

import itertools
import math
from functools import cache

from .._engines.base.layout import Group
from .._types.cards import Card
from .._types.host import Host

_ALL_UP_TO = 70  # every group of 8 cards or fewer


class Groups:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._position = {card: position for position, card in enumerate(host.cards)}
        self.of = cache(self._of)
        self.worst_link = cache(self._worst_link)

    def _worst_link(self, cards: Group) -> int:
        return max((link.rank for link in self._host.links_among(cards)), default=0)

    def in_order(self, cards: list[Card]) -> Group:
        return tuple(sorted(cards, key=self._position.__getitem__))

    def _of(self, pool: Group, count: int) -> list[Group]:
        if math.comb(len(pool), count) <= _ALL_UP_TO:
            return list(itertools.combinations(pool, count))
        return list(dict.fromkeys(self._grown(seed, pool, count) for seed in pool))

    def _grown(self, seed: Card, pool: Group, count: int) -> Group:
        """From one card, always adding the best-linked one; among equals, the next on the bus."""
        group, worst = [seed], dict.fromkeys((card for card in pool if card is not seed), 0)
        while len(group) < count:
            worst = {card: max(rank, self.worst_link((group[-1], card))) for card, rank in worst.items()}
            nearest = min(worst, key=lambda card: (worst[card], self._position[card] ^ self._position[seed]))
            group.append(nearest)
            del worst[nearest]
        return self.in_order(group)
