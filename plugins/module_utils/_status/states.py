"""A model's state, and why it is not ready. It needs no root, and no journal."""

from __future__ import annotations

from typing import Collection, Mapping, NamedTuple

from .._contract.events import ASLEEP, LENT, NO_PROGRESS, PAUSING, SERVING, UNLOADING, WAITING, lent_text
from .._contract.loans import last_end, read_loans
from .._contract.paths import socket_name, unit_name
from .._contract.run_folder import RunFolder
from .._contract.state import ServiceInfo
from .._contract.survey import UnitFacts

PROPERTIES = ("ActiveState", "StatusText", "NRestarts", "Job")  # to ask systemd for
CARD_LOST = "One of its cards is lost. Check `dmesg` and the card's power, and reboot."
_BY_WHOM = "by hand, or by a run that has not finished."


class ModelStatus(NamedTuple):
    state: str
    cause: str | None
    restarts: int
    is_faulty: bool  # by its state, or since it loads after a failure


class CardStates(NamedTuple):
    working: Collection[str] | None  # None where that is not known
    lent: Mapping[str, float | None]  # until when
    in_use: Collection[str]  # by someone who may borrow them, or who has


def active_loans() -> dict[str, float | None]:
    """Their ends, by card."""
    active = [loan for loan in read_loans() if loan.is_active]
    return {loan.card: last_end(one for one in active if one.card == loan.card) for loan in active}


def model_status(
    name: str,
    info: ServiceInfo,
    units: Mapping[str, UnitFacts],
    shown: Mapping[str, str],
    cards: CardStates,
) -> ModelStatus:
    """`shown` is what systemd says of its unit."""
    unit = unit_name(name)
    if info.on_demand and info.started:
        state = _on_demand(units.get(unit), units.get(socket_name(unit)), shown)
    elif info.started and shown.get("ActiveState") == "deactivating":
        state = "down"
    else:
        state = service_state(units[unit]["state"] if unit in units else "stopped", is_wanted=info.started)
    restarts, said = int(shown.get("NRestarts") or 0), shown.get("StatusText", "")
    if state not in ("down", "stopped") and (cause := _lent(info, state, said, cards)):
        return ModelStatus("lent", cause, restarts, False)
    if state in ("ready", "asleep") and cards.working is not None and not set(info.cards).issubset(cards.working):
        return ModelStatus("failed", CARD_LOST, restarts, True)
    if state == "ready" and NO_PROGRESS in said:
        return ModelStatus("unresponsive", said[said.index(NO_PROGRESS) :], restarts, True)
    is_waiting = said.startswith(WAITING) and not said.startswith(PAUSING)
    if state in ("loading", "failed") and not (info.on_demand or is_waiting) and (last := RunFolder.of(unit).failure()):
        how_often = f"It has failed {last.in_a_row} times in a row." if last.in_a_row > 1 else "It has failed."
        return ModelStatus(state, f"{how_often} {last.cause.rstrip('.')}.", restarts, True)
    return ModelStatus(state, _cause(state, unit, info, shown), restarts, state in ("failed", "down"))


def _lent(info: ServiceInfo, state: str, said: str, cards: CardStates) -> str | None:
    if ends := [cards.lent[card] for card in info.cards if card in cards.lent]:
        return lent_text(None if None in ends else max(filter(None, ends)))
    if state == "asleep" and any(card in cards.in_use for card in info.cards):
        return lent_text(None)
    is_up = state == "ready" or (info.on_demand and state == "loading")
    return said if is_up and said.startswith(LENT) else None  # as for a card of another node, or for a tuning


def service_state(unit_state: str, *, is_wanted: bool) -> str:
    words = {"running": "ready", "starting": "loading", "stopped": "down" if is_wanted else "stopped"}
    return words.get(unit_state, unit_state)


def _on_demand(unit: UnitFacts | None, socket: UnitFacts | None, shown: Mapping[str, str]) -> str:
    if not (unit and socket and socket["state"] == "running"):
        return "failed" if socket and socket["state"] == "failed" else "down"
    status = shown.get("StatusText", "") if shown.get("ActiveState") == "active" else ""
    if status.startswith(SERVING):
        return "ready"
    if unit["load_failed"]:
        return "failed"
    return "asleep" if not status or status.startswith((ASLEEP, UNLOADING)) else "loading"


def _cause(state: str, unit: str, info: ServiceInfo, shown: Mapping[str, str]) -> str | None:
    if state == "down":
        return f"Its port was closed {_BY_WHOM}" if info.on_demand else f"It was stopped {_BY_WHOM}"
    if state == "failed" and info.on_demand:
        failure = RunFolder.of(unit).failure()
        return f"Its last load failed. {failure.cause.rstrip('.')}." if failure else "It no longer listens."
    if state == "failed":
        return shown.get("StatusText") or "Its last start failed."
    return (shown.get("StatusText") or None) if state == "loading" else None
