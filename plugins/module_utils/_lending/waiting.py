"""Waits until the models have left the borrowed cards, and the driver has their memory back."""

from __future__ import annotations

import time
from typing import Any, Callable, Collection, Iterator, Mapping

from .._contract.events import ASLEEP, LENT, MEETING, WAITING
from .._contract.paths import unit_name
from .._contract.survey import CardFacts
from .._contract.unit_files import launch_in
from .._gpu import facts
from .._status.snapshot import Snapshot
from .._survey.loans import pids_of_models
from .._system import systemd
from .ledger import LoanRefused

_AWAY = (LENT, ASLEEP, WAITING, MEETING)
_SLACK, _FREEING_SECONDS = 2**28, 60


def until_free(uuids: Collection[str], snapshot: Snapshot, bindings: Any, say: Callable[[str], None]) -> None:
    models = {unit_name(name): name for name, info in snapshot.services.items() if {*info.cards} & {*uuids}}
    launches = filter(None, (launch_in(snapshot.state.models[name].unit) for name in models.values()))
    patience = max(
        (int(one.option("drain-timeout") or 0) + int(one.option("timeout") or 0) for one in launches), default=0
    )
    before = {card["uuid"]: _unlisted(card) for card in snapshot.gpu["cards"]}
    deadline = time.monotonic() + patience + _FREEING_SECONDS
    while waits := list(_launchers(models)) or list(_memory(uuids, before, bindings)):
        if time.monotonic() > deadline:
            raise LoanRefused(
                f"The cards have not become free, so nothing is borrowed. {waits[0]} Run `gpulab doctor`."
            )
        for line in waits:
            say(line)
        time.sleep(0.05)


def _launchers(models: Mapping[str, str]) -> Iterator[str]:
    for unit, shown in systemd.show(list(models), "MainPID", "StatusText").items():
        if shown["MainPID"] != "0" and shown["StatusText"] and not shown["StatusText"].startswith(_AWAY):
            yield f"Waiting for {models[unit]} to leave. {shown['StatusText'].rstrip('.')}."


def _memory(uuids: Collection[str], before: Mapping[Any, int], bindings: Any) -> Iterator[str]:
    ours = pids_of_models()
    for card in facts.gather(bindings)["cards"]:
        is_held = any(process["pid"] in ours for process in card["processes"])
        if card["uuid"] in uuids and (is_held or _unlisted(card) > before[card["uuid"]] + _SLACK):
            yield f"Waiting for the memory of card {card['index']}."


def _unlisted(card: CardFacts) -> int:
    """A process leaves the driver's list before its memory is free."""
    memory = card["memory"]
    used = (memory["total"] or 0) - (memory["reserved"] or 0) - (memory["free"] or 0)
    return used - sum(process["memory"] or 0 for process in card["processes"])
