"""Models that span hosts. Each host plans its own stage, and then the hosts compare what they came to."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._commands.nodes import Node, master_port
from .._commands.units import service_part
from .._hosts.held import Held, digest
from .._hosts.host import Host
from .._problems import Problem, error, listed
from .._wishes.settings import Settings
from .._wishes.wish import Wish
from .models import PlannedModel

Offers = Mapping[str, Mapping[str, Any]]  # of one host: by model, its address and what must be the same everywhere
Peers = Mapping[str, Offers]  # by host; one that is not in this run, or whose plan has errors, is missing
_UNKNOWN = "192.0.2.0"
_FIXES = {
    "engine": "Name one row in `variant`",
    "type": "Set `dtype`",
    "number of cards": "Set `gpu_count`",
    "context": "Set `context`",
    "weights": "Give each host the same files, or set `revision` to a commit",
    "entry": "Give each host the same entry but for `gpus` and `memory`, as in a group's variables",
}


def own_address(settings: Settings, host: Host) -> str:
    return settings.address or next(iter(host.addresses), _UNKNOWN)


def node_of(wish: Wish, before: Held, peers: Peers, settings: Settings, host: Host) -> Node | None:
    if not wish.spans:
        return None
    known = {**before.about.get("nodes", {}), host.name: own_address(settings, host)}
    known |= {name: offers[wish.name]["address"] for name, offers in peers.items() if wish.name in offers}
    addresses = tuple(known.get(name, _UNKNOWN) for name in wish.hosts)
    interface = host.addresses.get(known[host.name], "")
    return Node(wish.hosts.index(host.name), addresses, interface, master_port(wish.name))


def offers_of(models: Sequence[PlannedModel]) -> dict[str, dict[str, Any]]:
    return {
        model.wish.name: {"address": node.addresses[node.rank], **_shared(model)}
        for model in models
        if (node := model.launch.node)
    }


def _shared(model: PlannedModel) -> dict[str, Any]:
    layout, wish = model.seat.layout, model.wish
    row, files = layout.request.row, layout.model
    entry = (wish.hosts, wish.state, wish.args, layout.concurrency, wish.kv_cache_dtype, wish.served_names)
    return {
        "engine": f"{row.name} {row.version} ({digest(row.source, row.args)[:6]})",
        "type": layout.setup.types.dtype,
        "number of cards": layout.tensor_parallel,
        "context": model.seat.fit.context,
        "weights": files.commit or f"{sum(part.size for part in files.parts.values())} bytes",
        "entry": digest(*entry),
    }


def check_nodes(models: Sequence[PlannedModel], peers: Peers | None, host: Host) -> Iterator[Problem]:
    """What a host can see alone counts from its first plan on, so that it then offers nothing, and all refuse."""
    spanning = [(model, model.launch.node) for model in models if model.launch.node]
    for model, node in spanning:
        for check, message in [
            *_own_faults(model, node, host),
            *([] if peers is None else _faults(model, node, peers, host)),
        ]:
            yield error(model.wish.name, check, message)
    for (one, ours), (other, theirs) in itertools.combinations(spanning, 2):
        if ours.master_port == theirs.master_port:
            yield error(one.wish.name, "port", f"Its nodes would use the ports of {other.wish.name}. Rename one.")
        if any(card in other.seat.cards and not card.is_cpu for card in one.seat.cards):
            message = f"It shares a card with {other.wish.name}, and two models that span hosts cannot. Set `gpus`."
            yield error(one.wish.name, "cards", message)


def _faults(model: PlannedModel, node: Node, peers: Peers, host: Host) -> Iterator[tuple[str, str]]:
    wish, ours, unit = model.wish, _shared(model), host.our_unit(model.wish.name)
    others = [name for name in wish.hosts if name != host.name]
    absent = [name for name in others if wish.name not in peers.get(name, {})]
    if absent and not (unit and service_part(unit.text) == service_part(model.unit)):
        yield (
            "host",
            (
                f"Its nodes change together, and {listed(absent)} has no plan for it in this run. "
                "Give each host the entry, mend their errors, and leave none out with --limit or `llm_serial`."
            ),
        )
    elif len(set(node.addresses)) < len(node.addresses):
        yield "host", f"Its nodes have the addresses {listed(node.addresses)}. Give each its own `llm_address`."
    for name in others:
        theirs = peers.get(name, {}).get(wish.name, ours)
        for what in [what for what in _FIXES if theirs[what] != ours[what]][:1]:
            values = "differs" if what == "entry" else f"is {ours[what]} here and {theirs[what]}"
            yield "engine", f"All nodes need the same {what}, and it {values} on {name}. {_FIXES[what]}."


def _own_faults(model: PlannedModel, node: Node, host: Host) -> Iterator[tuple[str, str]]:
    if not node.interface:
        has = listed(host.addresses) if host.addresses else "none"
        yield "host", f"The other nodes need an IPv4 address of this host, which has {has}. Set `llm_address`."
    taken = {node.master_port, node.tether_port, node.engine_port} & host.ports
    if taken and not node.rank and not host.our_unit(model.wish.name):
        yield (
            "port",
            f"Another program listens on port {min(taken)}, which its nodes need. Stop it, or rename the model.",
        )
