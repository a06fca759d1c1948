"""The lendable cards as a borrower finds them."""

from __future__ import annotations

from typing import Collection, Iterator

from .._contract.survey import CardFacts
from .._status.snapshot import Snapshot
from .._survey.loans import pids_of_models
from .._system.tcp import OPEN, tcp_sockets
from .choice import Harm, Lendable, Tenant

_LITTLE = 2**29  # as a desktop holds


def strangers_memory(card: CardFacts) -> int:
    ours = pids_of_models()
    return sum(one["memory"] or 0 for one in card["processes"] if one["pid"] not in ours)


def candidates(snapshot: Snapshot, uuids: Collection[str]) -> Iterator[Lendable]:
    busy_ports = {entry.port for entry in tcp_sockets() if entry.state in OPEN}
    tenants = {name: harm for name in snapshot.services if (harm := _harm(name, snapshot, busy_ports)) is not None}
    links = [link["cards"] for link in snapshot.gpu["links"] if link["kind"] == "nvlink"]
    for card in snapshot.gpu["cards"]:
        if (uuid := card["uuid"] or "") in uuids:
            here = frozenset(
                Tenant(name, harm) for name, harm in tenants.items() if uuid in snapshot.services[name].cards
            )
            linked = frozenset(other for pair in links if uuid in pair for other in pair) - {uuid}
            yield Lendable(uuid, card["name"], here, linked, strangers_memory(card) > _LITTLE)


def _harm(name: str, snapshot: Snapshot, busy_ports: Collection[int]) -> Harm | None:
    state, info = snapshot.status_of(name).state, snapshot.services[name]
    if state in ("stopped", "down", "lent"):
        return None
    if state in ("asleep", "failed"):
        return Harm.ASLEEP
    assigned = snapshot.state.lab.models.get(name) if snapshot.state.lab else None
    twins = [one for one, other in snapshot.services.items() if one != name and {*other.names} & {*info.names}]
    has_replica = bool(assigned and assigned.hosts[1:]) or any(
        snapshot.status_of(one).state == "ready" for one in twins
    )
    if snapshot.state.models[name].port in busy_ports or info.nodes:  # a worker cannot tell
        return Harm.BUSY_WITH_REPLICA if has_replica else Harm.BUSY
    return Harm.IDLE_WITH_REPLICA if has_replica else Harm.IDLE
