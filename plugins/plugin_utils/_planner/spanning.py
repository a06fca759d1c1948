"""Models that span hosts. Each host plans its own stage, and then the hosts compare what they came to."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypedDict

from ...module_utils._contract.digest import digest
from ...module_utils._contract.state import SavedModel
from .._config.settings import Settings
from .._engines.base.launch import Node, master_port
from .._types.host import Host
from .._types.problems import Problem, error, listed, warning
from .._types.spec import ModelSpec
from .._types.variant import source_key
from .models import PlannedModel


class NodeSummary(TypedDict):
    address: str
    shared: dict[str, object]  # what must be the same everywhere. It is empty for a node that waits for a loan


NodeSummaries = Mapping[str, NodeSummary]  # of one host, by model
Peers = Mapping[str, NodeSummaries]  # by host; one that is not in this run, or whose plan has errors, is missing
_UNKNOWN = "192.0.2.0"
_WITHOUT_VERBS = (
    "The host has InfiniBand devices and no libibverbs, so its nodes would talk over TCP, which is slower. "
    "Install the packages libibverbs1 and ibverbs-providers."
)
_FIXES = {
    "engine": "Name one variant in `variant`",
    "type": "Set `dtype`",
    "number of cards": "Set `gpu_count`",
    "context": "Set `context`",
    "weights": "Give each host the same files, or set `revision` to a commit",
    "entry": "Give each host the same entry but for `gpus` and `memory`, as in a group's variables",
}


def own_address(settings: Settings, host: Host) -> str:
    return settings.address or next(iter(host.addresses), _UNKNOWN)


def node_of(spec: ModelSpec, before: SavedModel, peers: Peers, settings: Settings, host: Host) -> Node | None:
    if not spec.spans:
        return None
    known = {**(before.info.nodes if before.info else {}), host.name: own_address(settings, host)}
    known |= {name: summaries[spec.name]["address"] for name, summaries in peers.items() if spec.name in summaries}
    addresses = tuple(known.get(name, _UNKNOWN) for name in spec.hosts)
    interface = host.addresses.get(known[host.name], "")
    return Node(spec.hosts.index(host.name), addresses, interface, master_port(spec.name))


def summaries_of(models: Sequence[PlannedModel]) -> dict[str, NodeSummary]:
    return {
        model.spec.name: {"address": node.addresses[node.rank], "shared": _shared(model)}
        for model in models
        if (node := model.launch.node)
    }


def waiting_nodes(names: Collection[str], settings: Settings, host: Host) -> dict[str, NodeSummary]:
    spanning = [spec.name for spec in settings.models if spec.spans and spec.name in names]
    return {name: {"address": own_address(settings, host), "shared": {}} for name in spanning}


def _shared(model: PlannedModel) -> dict[str, object]:
    layout, spec = model.placement.layout, model.spec
    variant, files = layout.options.variant, layout.model
    entry = (spec.hosts, spec.state, repr(spec.args), layout.concurrency, spec.kv_cache_dtype, spec.served_names)
    return {
        "engine": f"{variant.name} {variant.version} ({digest(source_key(variant.source), repr(variant.args))[:6]})",
        "type": layout.setup.types.dtype,
        "number of cards": layout.tensor_parallel,
        "context": model.placement.fit.context,
        "weights": files.commit or f"{sum(part.size for part in files.parts.values())} bytes",
        "entry": digest(*entry),
    }


def check_nodes(models: Sequence[PlannedModel], peers: Peers | None, host: Host) -> Iterator[Problem]:
    """What a host can see alone counts from its first plan on, so that it then sends no summary, and all refuse."""
    spanning = [(model, model.launch.node) for model in models if model.launch.node]
    for model, node in spanning:
        for check, message in [
            *_own_faults(model, node, host),
            *([] if peers is None else _faults(model, node, peers, host)),
        ]:
            yield error(model.spec.name, check, message)
        if host.machine.lacks_verbs and not model.placement.layout.on_cpu:
            yield warning(model.spec.name, "host", _WITHOUT_VERBS)
    for (one, ours), (other, theirs) in itertools.combinations(spanning, 2):
        if ours.master_port == theirs.master_port:
            yield error(one.spec.name, "port", f"Its nodes would use the ports of {other.spec.name}. Rename one.")
        if any(card in other.placement.cards and not card.is_cpu for card in one.placement.cards):
            message = f"It shares a card with {other.spec.name}, and two models that span hosts cannot. Set `gpus`."
            yield error(one.spec.name, "cards", message)


def _faults(model: PlannedModel, node: Node, peers: Peers, host: Host) -> Iterator[tuple[str, str]]:
    spec, ours, unit = model.spec, _shared(model), host.our_unit(model.spec.name)
    others = [name for name in spec.hosts if name != host.name]
    absent = [name for name in others if spec.name not in peers.get(name, {})]
    if absent and not (unit and model.saved.info and unit.process == model.saved.info.process):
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
        theirs = ours if name in absent else peers[name][spec.name]["shared"] or ours
        for what in [what for what in _FIXES if theirs[what] != ours[what]][:1]:
            values = "differs" if what == "entry" else f"is {ours[what]} here and {theirs[what]}"
            yield "engine", f"All nodes need the same {what}, and it {values} on {name}. {_FIXES[what]}."


def _own_faults(model: PlannedModel, node: Node, host: Host) -> Iterator[tuple[str, str]]:
    if not node.interface:
        has = listed(host.addresses) if host.addresses else "none"
        yield "host", f"The other nodes need an IPv4 address of this host, which has {has}. Set `llm_address`."
    taken = {node.master_port, node.link_port, node.engine_port} & host.ports
    if taken and not node.rank and not host.our_unit(model.spec.name):
        yield (
            "port",
            f"Another program listens on port {min(taken)}, which its nodes need. Stop it, or rename the model.",
        )
