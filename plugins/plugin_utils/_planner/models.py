"""All that is decided about one model, once it has its seat and port."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from ...module_utils._addresses import with_port
from ...module_utils._escaping import unit_word
from ...module_utils._state import record_line
from .._changes.engines import Install, install_of
from .._changes.jobs import Job, runtime_folder, with_all_needs
from .._changes.toolchain import Toolchain
from .._changes.weights import weights_of
from .._commands.engine import Launch, command_line, environment, lacks_p2p, may_fall_back, served_names
from .._commands.helpers import front_units
from .._commands.nodes import Node
from .._commands.units import model_unit, uses_tls
from .._hosts.held import Held, HeldSeat
from .._hosts.host import Host
from .._models.locate import revision_label
from .._placement.demand import Seat
from .._wishes.wish import Wish
from .seating import Seated, wish_digest


@dataclass(frozen=True)
class PlannedModel:
    wish: Wish
    seat: Seat
    launch: Launch
    argv: list[str]
    env: dict[str, str]
    unit: str
    after: list[str]
    reasons: list[str]
    jobs: list[Job]
    held: Held
    install: Install
    fell_back: bool  # its launcher has turned peer-to-peer transfers off

    def url(self, host_address: str) -> str | None:
        return _url(self.seat, self.launch, host_address)


def _url(seat: Seat, launch: Launch, host_address: str) -> str | None:
    """None for a worker of a model that spans hosts."""
    address = host_address if launch.address != launch.loopback else launch.address
    place, prefix = with_port(address, launch.port), seat.layout.request.value("--api-prefix") or ""
    return None if launch.node and launch.node.rank else f"http{'s' * uses_tls(seat)}://{place}{prefix}/v1"


def plan_model(
    wish: Wish, seated: Seated, port: int, node: Node | None, before: Held, toolchain: Toolchain, host: Host
) -> PlannedModel:
    seat, settings = seated.seat, toolchain.settings
    request, fit = seat.layout.request, seat.fit
    install = install_of(request.row, seat.cards, toolchain)
    weights, jobs = weights_of(seat.layout.setup, toolchain)
    launch = Launch(
        program=install.program,
        toolkit=install.toolkit,
        weights=weights,
        address=request.wish.listen or "127.0.0.1",
        port=port,
        has_key=bool(settings.key_of(wish.name)) and not (node and node.rank),
        without_p2p=lacks_p2p(seat, host),
        runtime=runtime_folder(settings),
        node=node,
    )
    argv, env = command_line(seat, launch), environment(seat, launch)
    unit = model_unit(seat, launch, argv, env, seated.after, settings, host)
    claims = {card.uuid: claim for card, claim in zip(seat.cards, fit.claims, strict=True)}
    taken = HeldSeat(seated.sizing, request.row.name, claims, fit.context, fit.budget, fit.share, list(fit.split))
    all_jobs = [*filter(None, [install.job]), *jobs]
    installs = [job.folder for job in [*all_jobs, *with_all_needs(all_jobs)] if not job.for_weights]
    held = Held(
        wish=wish_digest(wish),
        pins=seated.pins,
        revision=revision_label(wish),
        commit=seat.layout.model.commit,
        port=port,
        seat=taken if wish.state == "started" else before.seat,
        unit=unit,
        front=front_units(wish.unit, launch, settings) if wish.state == "started" else {},
        engine=request.row.engine,
        installs=list(dict.fromkeys(installs)) if install.job else [],
        about={**_about(seat, launch, host), "argv": argv, "env": env, "indices": _indices(seated, before)},
    )
    unit = f"{unit}\n{record_line(wish.name, asdict(held))}\n"
    held = replace(held, unit=unit)
    for path in [path for job in jobs for path in job.reads]:
        unit_word(path, "property")  # now, rather than on the host
    found = host.our_unit(wish.name)
    fell_back = bool(found and may_fall_back(seat, launch) and found.p2p_off == list(claims))
    reasons = list(seated.reasons)
    if launch.without_p2p:
        why = "as asked" if wish.p2p is False else "as the driver reports none between these cards"
        reasons.append(f"peer-to-peer transfers are off, {why}")
    elif fell_back and wish.name not in settings.refresh:
        reasons.append(f"peer-to-peer transfers are off, as a start hung; `-e llm_refresh={wish.name}` tries again")
    if node:
        reasons.append(f"stage {node.rank + 1} of a pipeline over {len(wish.hosts)} hosts; {wish.hosts[0]} answers")
    return PlannedModel(wish, seat, launch, argv, env, unit, seated.after, reasons, all_jobs, held, install, fell_back)


def _indices(seated: Seated, before: Held) -> dict[str, str]:
    """By UUID, the index that each card had when the model came to it."""
    pinned, earlier = {uuid: index for index, uuid in seated.pins.items()}, before.about.get("indices", {})
    cards = [card for card in seated.seat.cards if not card.is_cpu]
    return {card.uuid: pinned.get(card.uuid) or earlier.get(card.uuid) or str(card.index) for card in cards}


def _about(seat: Seat, launch: Launch, host: Host) -> dict[str, Any]:
    """For `gpulab` on the host, and for the gateway."""
    layout, fit = seat.layout, seat.fit
    row, wish, memory = layout.request.row, layout.request.wish, fit.memory
    room = (fit.budget - memory.weights - memory.overhead) / max(memory.kv_cache, 1)
    requests = layout.concurrency if row.engine == "llama_cpp" else max(room, 0)
    return {
        "started": wish.state == "started",
        "variant": row.name,
        "version": row.version,
        "least_driver": row.least_driver if row.cuda else 0,
        "names": list(served_names(seat)),
        "listen": launch.address,
        "url": _url(seat, launch, host.name),
        "keyed": launch.has_key,
        "cache_tokens": None if layout.on_cpu and row.engine == "vllm" else int(fit.context * requests),
        "nodes": dict(zip(wish.hosts, launch.node.addresses, strict=True)) if launch.node else {},
    }
