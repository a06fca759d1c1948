"""The seats that one model could take next, cheapest first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from .._hosts.cards import Card
from .._hosts.host import Host
from .._memory.layout import PROCESS_CONTEXT, Fit, Layout
from .._memory.vllm import LEAST_OVERHEAD
from .demand import Demand, Group, Seat
from .groups import Groups
from .ledger import Ledger, easy_rooms, rooms
from .parallel import obstacle

# The order of preference. Each cost outweighs a model's sum of those above it.
LATER_ROW = 1
NEIGHBOUR = 10**2
DOUBTFUL_TYPES = 10**4
SLOWER_LINK = 10**5
UNLIKE_CARDS = 10**6
CARD = 10**7
PIPELINE = 10**9
LEAVING = 10**10  # an edited model's former cards
SHORT_CONTEXT = 10**11
SHRINKING = 10**12  # a deployed model
MOVING = 10**14  # a deployed model

# No estimate comes out lower, for vLLM and for llama.cpp. This spares a full host a lot of looking.
_LEAST_CLAIMS = {False: LEAST_OVERHEAD + PROCESS_CONTEXT, True: PROCESS_CONTEXT}


class Offer(NamedTuple):
    cost: int
    seat: Seat
    kept: Fit | None = None  # what a deployed model has on this seat now


class Offers:
    def __init__(self, host: Host, demands: Sequence[Demand]) -> None:
        self.work = 0  # groups looked at
        self._groups = Groups(host)
        self._levels = cache(_levels)
        self._spoken_for = {
            card for d in demands for card in (d.eligible.cards if d.eligible.exact else d.former_cards)
        }

    def to(self, demand: Demand, ledger: Ledger, *, may_move: bool, pack: bool) -> Iterator[Offer]:
        """`pack` takes the fullest cards that fit, which finds room where spreading out does not."""
        if demand.anchor:
            yield from self._stay(demand, demand.anchor, ledger)
            if not may_move:
                return
        shrinking: list[Offer] = []
        least = _LEAST_CLAIMS[demand.splits_freely]
        roomy = [
            card for card in demand.eligible.cards if ledger[card].firm - ledger[card].margin >= least or card.is_cpu
        ]
        levels = [(cost, count) for cost, count in self._levels(demand) if count <= len(roomy)]
        for goal in (0, 1):
            leaving = MOVING if demand.anchor else LEAVING * bool(demand.former_cards)
            steps = [(0, 0)] * bool(demand.former_cards) + [(leaving + cost, n) for cost, n in levels]
            for base, count in steps:
                groups = self._worth_trying(demand, roomy, count, goal, ledger) if count else [demand.former_cards]
                base += SHORT_CONTEXT * goal + (SHRINKING if demand.anchor and not count else 0)
                offers = [offer for cards in groups if (offer := self._offer(demand, cards, goal, base, ledger))]
                offers.sort(key=lambda offer: _rank(offer, base, ledger, pack))
                yield from (offer for offer in offers if offer.cost - base < SHRINKING)
                shrinking += [offer for offer in offers if offer.cost - base >= SHRINKING]
        yield from shrinking

    def _stay(self, demand: Demand, anchor: Seat, ledger: Ledger) -> Iterator[Offer]:
        cards, layout, kept = anchor.cards, anchor.layout, anchor.fit
        squeezed = not kept.claims_at_most(easy_rooms(ledger, cards, kept.margin))
        for step, goal in enumerate(demand.goals(layout)):
            least = layout.shrunk(kept, min(goal, kept.context))
            least = least if least.claims_at_most(kept.claims) else kept
            if least.claims_at_most(rooms(ledger, cards, least.margin)):
                yield Offer(SHRINKING * squeezed + SHORT_CONTEXT * step, Seat(cards, layout, least), kept)

    def _offer(self, demand: Demand, cards: Group, goal: int, base: int, ledger: Ledger) -> Offer | None:
        self.work += len(cards)
        layout = demand.layout(cards)
        if not isinstance(layout, Layout) or goal >= len(goals := demand.goals(layout)):
            return None
        fit = layout.least(goals[goal], easy_rooms(ledger, cards))
        cost = base + NEIGHBOUR * sum(ledger[card].tenants for card in cards)
        if not fit.within(easy_rooms(ledger, cards, fit.margin)):
            fit, cost = layout.least(goals[goal], rooms(ledger, cards)), cost + SHRINKING
            if not fit.within(rooms(ledger, cards, fit.margin)):
                return None
        cost += LATER_ROW * [request.row for request in demand.requests].index(layout.request.row)
        cost += DOUBTFUL_TYPES * bool(layout.setup.warnings)
        if len(cards) > 1:
            cost += SLOWER_LINK * self._groups.worst_link(cards) + UNLIKE_CARDS * (len(set(map(_kind, cards))) > 1)
        return Offer(cost, Seat(cards, layout, fit))

    def _worth_trying(self, demand: Demand, cards: list[Card], count: int, goal: int, ledger: Ledger) -> list[Group]:
        if count == len(cards):
            return [tuple(cards)]
        if count == 1:  # of cards that nothing tells apart, one
            alike = {
                card if card in self._spoken_for else (_kind(card), ledger[card]): card for card in reversed(cards)
            }
            return [(card,) for card in cards if card in alike.values()]
        able = self._able(demand, cards, count, goal, ledger)
        pools = [list(able)]
        for sort_of in (_kind, able.__getitem__):
            pools += [[card for card in able if sort_of(card) == sort] for sort in dict.fromkeys(map(sort_of, able))]
        pools += [[card for card in pool if not ledger[card].tenants] for pool in pools]
        groups = [group for pool in dict.fromkeys(map(tuple, pools)) for group in self._groups.of(pool, count)]
        for pool in pools:
            roomiest = sorted(pool, key=lambda card: -ledger[card].easy)[:count]
            groups += [self._groups.in_order(roomiest)] if len(roomiest) == count else []
        return list(dict.fromkeys(groups))

    def _able(self, demand: Demand, cards: list[Card], count: int, goal: int, ledger: Ledger) -> dict[Card, str]:
        """The cards that could be one of that many, each with its row."""
        self.work += len(cards)
        able = {}
        for card in cards:
            layout = demand.layout((card,) * count)
            if not isinstance(layout, Layout) or goal >= len(goals := demand.goals(layout)):
                continue
            # llama.cpp can give a small card few layers; vLLM gives each the same.
            if demand.splits_freely or layout.least(goals[goal], ()).claims[0] <= rooms(ledger, (card,))[0]:
                able[card] = layout.request.row.name
        return able


def _levels(demand: Demand) -> list[tuple[int, int]]:
    """The numbers of cards to try, each after its cost."""
    request, levels = demand.requests[0], []
    for count in demand.counts:
        piped = not demand.splits_freely and obstacle(request, demand.model, max(count // request.data_parallel, 1))
        levels.append((CARD * count + PIPELINE * bool(piped), count))
    return sorted(levels)


def _kind(card: Card) -> tuple[str, int]:
    return card.name, round(card.total, -9)  # like cards differ by a few MiB


def _rank(offer: Offer, base: int, ledger: Ledger, pack: bool) -> tuple[int, ...]:
    room = round(min(ledger[card].easy for card in offer.seat.cards), -8)
    newness = min(card.capability or (0, 0) for card in offer.seat.cards)[0]
    return ((offer.cost - base) // SHRINKING, room, offer.cost) if pack else (offer.cost, -room, -newness)
