"""The cards that a spec may use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .._types.cards import Card
from .._types.host import Host
from .._types.problems import Findings, Problem, Refusal, listed, warning
from .._types.spec import ModelSpec, Selector

RESERVED = "llm_reserved_gpus"


@dataclass(frozen=True)
class Eligible:
    cards: tuple[Card, ...]
    exact: bool  # all of them, rather than some
    uuid_by_index: dict[str, str] = field(default_factory=dict)
    reserved: tuple[Card, ...] = ()  # those that it could have too, but for `llm_reserved_gpus`


class HardwareFault(Refusal):
    def __init__(self, message: str, check: str = "cards") -> None:
        super().__init__(check, message)


def inventory(host: Host, by: str = "index") -> str:
    cards = [f"{card.label} at {getattr(card, by)}" if by != "index" else card.label for card in host.cards]
    return f"The host has {listed(cards) if cards else 'no NVIDIA card'}."


def _bound(selectors: Sequence[Selector], uuid_by_index: Mapping[str, str]) -> Mapping[str, str]:
    """Indices stay with their cards until the list is edited."""
    return (
        uuid_by_index
        if set(uuid_by_index) == {selector.value for selector in selectors if selector.kind == "index"}
        else {}
    )


def _matching(selector: Selector, uuid_by_index: Mapping[str, str], host: Host) -> list[Card]:
    if selector.kind == "index" and selector.value in uuid_by_index:
        selector = Selector("uuid", uuid_by_index[selector.value])
    return [card for card in host.cards if card.matches(selector)]


def _moved(index: str, card: Card, refresh: str) -> str:
    return (
        f"Index {index} is held as {card.uuid}, which is now {card.label}. "
        f"To take the card that has that index today, run with `-e llm_refresh={refresh}`."
    )


def named_cards(
    selectors: Sequence[Selector], saved: Mapping[str, str], host: Host, variable: str
) -> tuple[frozenset[Card], dict[str, str], list[Problem]]:
    uuid_by_index, cards, problems = dict(_bound(selectors, saved)), set(), []
    for selector in selectors:
        found = _matching(selector, uuid_by_index, host)
        cards.update(found)
        if not found and host.cards:
            message = f"`{selector.value}` in `{variable}` matches no card. {inventory(host)}"
            problems.append(warning(None, "cards", message))
        elif found and selector.kind == "index":
            uuid_by_index[selector.value] = found[0].uuid
            if str(found[0].index) != selector.value:
                problems.append(warning(None, "cards", _moved(selector.value, found[0], variable)))
    return frozenset(cards), uuid_by_index, problems


def eligible_cards(
    spec: ModelSpec, saved_indices: Mapping[str, str], reserved: frozenset[Card], host: Host, findings: Findings
) -> Eligible:
    choice = spec.gpus
    if choice.kind == "cpu" or (choice.kind == "any" and host.cpu_only and not spec.gpu_count):
        return Eligible((host.cpu,), exact=True)
    if choice.kind == "exactly":
        return _exactly(spec, _bound(choice.selectors, saved_indices), reserved, host, findings)
    names = listed((f"`{selector.value}`" for selector in choice.selectors), "or")
    matches = [card for card in host.cards if choice.kind == "any" or any(map(card.matches, choice.selectors))]
    if not matches:
        raise HardwareFault(f"No card matches {names if choice.selectors else 'it'}. {inventory(host)} Correct `gpus`.")
    usable = [card for card in matches if not card.fault and card not in reserved]
    if len(usable) < (spec.gpu_count or 1):
        why = [f"{card.label} {card.fault or 'is reserved'}" for card in matches if card not in usable]
        raise Refusal(
            "cards",
            f"It needs {spec.gpu_count or 'a'} card{'s' if spec.gpu_count else ''}, and can have {len(usable)}"
            f"{': ' + '; '.join(why) if why else ''}. Change `gpus`, `gpu_count` or `{RESERVED}`.",
        )
    kept_back = tuple(card for card in matches if not card.fault and card in reserved)
    return Eligible(tuple(usable), exact=False, reserved=kept_back)


def _exactly(
    spec: ModelSpec, saved: Mapping[str, str], reserved: frozenset[Card], host: Host, findings: Findings
) -> Eligible:
    cards, uuid_by_index = [], {}
    for selector in spec.gpus.selectors:
        found = _matching(selector, saved, host)
        if not found and selector.value in saved:
            raise HardwareFault(
                f"Card {selector.value} is held as {saved[selector.value]}, which is gone. {inventory(host)} "
                f"Put it back, or run with `-e llm_refresh={spec.name}` to take the card that has that index today."
            )
        if not found:
            raise HardwareFault(f"There is no card {selector.value}. {inventory(host, selector.kind)} Correct `gpus`.")
        card = found[0]
        if card.fault:
            raise HardwareFault(f"C{card.label[1:]}, {card.uuid}, {card.fault}. Or name another card in `gpus`.")
        if card in cards:
            raise Refusal("input", f"`gpus` names {card.label} twice. List each card once.")
        if card in reserved:
            findings.refuse("cards", f"C{card.label[1:]} is reserved. Name another, or take it out of `{RESERVED}`.")
        if selector.kind == "index":
            uuid_by_index[selector.value] = card.uuid
            if str(card.index) != selector.value:
                findings.warn("cards", _moved(selector.value, card, spec.name))
        cards.append(card)
    return Eligible(tuple(card for card in host.cards if card in cards), exact=True, uuid_by_index=uuid_by_index)
