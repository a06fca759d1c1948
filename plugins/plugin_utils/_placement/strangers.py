"""Placing beside other people's processes, which pass, and so must not move or shrink what is deployed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ...module_utils._contract.state import SavedModel, SavedPlacement
from .._config.settings import Settings
from .._engines.base.layout import Placement
from .._model.model import Model
from .._types.cards import Card
from .._types.host import Host
from .._types.problems import Refusal, listed, warning
from .capacity import room_for_a_desktop
from .placer import HostPlacement, PlacedModel, Placer


def place_beside_strangers(
    settings: Settings,
    host: Host,
    models: Mapping[str, Model | Refusal],
    saved: Mapping[str, SavedModel],
    *,
    undisturbed: Collection[str],
    held_back: Collection[str],
    postponed: frozenset[str],
    avoided: Mapping[str, Collection[str]],
) -> HostPlacement:
    """A deployed model that would fare better on idle cards keeps its place. If it is edited, the edit is put off."""

    def place(on: Host, pinned: Collection[str], put_off: Collection[str]) -> HostPlacement:
        return Placer(settings, on, models, saved, avoided).place_all(undisturbed, held_back, pinned, put_off)

    if not any(card.taken for card in host.cards):
        return place(host, (), postponed)
    deployed = _deployed(settings, host, saved)
    crowded = _crowded_out(deployed, settings, host)
    kept: set[str] = set()
    idle = None
    while True:
        placing = place(host, crowded | kept, postponed)
        changed = [
            name
            for name, before in deployed.items()
            if name not in (*held_back, *postponed) and _differs(placing.placed.get(name), before, name in crowded)
        ]
        if changed and not idle:
            cards = tuple(replace(card, available=card.total, strangers=()) for card in host.cards)
            idle = place(replace(host, cards=cards), (), postponed)
        harmed = {
            name
            for name in changed
            if idle and name in idle.placed and _is_worse(placing.placed.get(name), idle.placed[name], deployed[name])
        }
        if not harmed:
            break
        postponed |= harmed & (crowded | kept)  # a pin holds only a model whose size is unedited
        kept |= harmed
    for name in sorted(kept - postponed):
        message = f"It keeps its place, though others need room, since {holders(host.cards)}. {way_out(name)}"
        placing.problems.append(warning(name, "memory", message))
    return placing


def holders(cards: Collection[Card]) -> str:
    found = [f"{holder} of {card.label}" for card in cards for holder in card.holders()]
    return listed([*found[:4], *(["others hold more"] if found[4:] else [])]) if found else "memory is held by others"


def way_out(name: str) -> str:
    return f"To place it anew in what is free now, run with `-e llm_refresh={name}`."


def _deployed(settings: Settings, host: Host, saved: Mapping[str, SavedModel]) -> dict[str, SavedPlacement]:
    """Not those that have never answered, nor those that are told to take whatever is left."""
    found = {}
    for spec in settings.present_models:
        model = saved[spec.name]
        is_unproven = model.started and host.state.pending.get(spec.name, model) is None and not model.is_rebuilt
        is_exempt = is_unproven or "memory" in spec.ignore
        if model.placement and spec.serves and host.our_unit(spec.name) and not is_exempt:
            found[spec.name] = model.placement
    return found


def _crowded_out(deployed: Mapping[str, SavedPlacement], settings: Settings, host: Host) -> set[str]:
    """The models of the cards on which strangers hold some of what is theirs."""
    in_turns = {spec.name for spec in settings.present_models if spec.on_demand}
    found: set[str] = set()
    for card in host.cards:
        claims = {name: one.claims[card.uuid] for name, one in deployed.items() if card.uuid in one.claims}
        always = sum(claim for name, claim in claims.items() if name not in in_turns)
        largest = max((claim for name, claim in claims.items() if name in in_turns), default=0)
        if card.taken and card.available < always + largest <= card.total:
            found.update(claims)
    return found


def _claims(placement: Placement) -> dict[str, int]:
    return {card.uuid: placement.claim_on(card) for card in placement.cards}


def _differs(now: PlacedModel | None, before: SavedPlacement, is_crowded_out: bool) -> bool:
    """An edit that finds no place, though the model still has all of its own, asks for too much and is refused."""
    if not now:
        return is_crowded_out
    return (_claims(now.placement), now.placement.options.variant.name) != (before.claims, before.variant)


def _is_worse(now: PlacedModel | None, idle: PlacedModel, before: SavedPlacement) -> bool:
    if not now or (idle.is_unedited and not _differs(idle, before, False)):
        return True
    claims, best = _claims(now.placement), _claims(idle.placement)
    moves = claims.keys() != before.claims.keys() and (best.keys() == before.claims.keys() or len(claims) > len(best))
    variant = now.placement.options.variant.name
    slack = sum(map(room_for_a_desktop, now.placement.cards))  # one that is sized anew anyway makes do with less
    shrinks = sum(claims.values()) + slack < min(sum(before.claims.values()), sum(best.values()))
    return moves or shrinks or variant not in (before.variant, idle.placement.options.variant.name)
