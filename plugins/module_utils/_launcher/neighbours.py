"""How the models of a card make room for each other, with no daemon. Each has these files in its runtime folder:

- `turn` is locked while it queues and loads, and holds its place in the queue.
- `resident` holds what it takes of each card. An on-demand model's counts while it is locked. An always-on model's
  counts while it is there, so also between two starts.
- `busy` is locked during requests, and its time is that of the last use.
- `leave` is locked by a neighbour that needs its memory.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import os
import socket
import time
from pathlib import Path
from typing import Callable, Iterator

from .._contract.memory import CPU, ram_for_models, total_ram
from .._contract.shapes import fits
from .._system.files import read_json
from .cards import seen_cards
from .eviction import Resident, to_evict
from .locks import OwnFile, is_locked
from .status import StartFailed, allow, report

GATE = "gate"  # an on-demand launcher's socket. A connection to it also makes the launcher look at `leave`.
LONGEST_STAY = 180  # seconds for which a busy model may put off a neighbour
_TURN = {"ticket": int, "cards": [str]}
_RESIDENT = {"claims": {str: int}, "margin": int, "stays": bool}


class Neighbours:
    def __init__(self, options: argparse.Namespace, interrupt: Callable[[], None] = lambda: None) -> None:
        """`interrupt` is called again and again while it waits, and may raise."""
        self._options, self._interrupt, self._stays = options, interrupt, not options.nginx
        self._folder = Path(os.environ.get("RUNTIME_DIRECTORY", ""))
        # Units of the first release claim nothing, and a launcher that is run by hand has no folder.
        self._claims: dict[str, int] = dict(options.claims) if "RUNTIME_DIRECTORY" in os.environ else {}
        names = ("turn", "resident", "busy", "leave") if self._claims else ()
        self._own = {name: OwnFile(self._folder / name) for name in names}

    def reserve(self) -> None:
        if self._claims:
            self._own["resident"].write({"claims": self._claims, "margin": self._options.margin, "stays": self._stays})
            self._own["resident"].lock()

    def vacate(self) -> None:
        if self._claims and not self._stays:
            self._own["busy"].unlock()
            self._own["resident"].unlock()

    def note_use(self, busy: bool) -> None:
        self._own["busy"].lock() if busy else self._own["busy"].unlock()
        (self._folder / "busy").touch()

    def is_asked_to_leave(self) -> bool:
        return is_locked(self._folder / "leave", by_a_neighbour=True)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """First come, first served, as in Lamport's bakery. With one order for all cards there is no deadlock.

        An always-on model goes before all that still queue.
        """
        if not self._claims:
            yield
            return
        own = self._own["turn"]
        own.write(None)
        own.lock()
        try:
            ticket = 0 if self._stays else time.monotonic_ns()
            own.write({"ticket": ticket, "cards": list(self._claims)})
            while ticket and (ahead := next((one for one in self._neighbours() if self._is_ahead(one, ticket)), None)):
                report(f"Waiting for {ahead.name} to load first")
                while self._is_ahead(ahead, ticket):
                    self._pause()
            yield
        finally:
            own.unlock()

    def _is_ahead(self, other: Path, ticket: int) -> bool:
        if not is_locked(other / "turn"):
            return False
        if not fits(theirs := read_json(other / "turn"), _TURN):
            return True  # it is drawing its ticket
        competes = self._claims.keys() & theirs["cards"]
        return bool(competes and (theirs["ticket"], other) < (ticket, self._folder))

    def make(self) -> None:
        """In its turn. Whether the card is free enough in the end is for `cards.check` to say."""
        deadline = time.monotonic() + LONGEST_STAY + self._options.timeout
        while leaving := self._in_the_way():
            names = " and ".join(one.folder.name for one in leaving)
            report(f"Waiting for {names} to make room")
            with contextlib.ExitStack() as asking:
                for one in leaving:
                    _ask_to_leave(one.folder, asking)
                while any(is_locked(one.folder / "resident") for one in leaving):
                    if time.monotonic() > deadline:
                        raise StartFailed(f"It found no room, as {names} did not finish answering. Try again later.")
                    self._pause()
        if not self._stays:
            self.reserve()

    def _in_the_way(self) -> list[Resident]:
        residents = [one for one in map(_resident, self._neighbours()) if one and one.claims.keys() & self._claims]
        if all(one.stays for one in residents):
            return []
        lacking = {}
        if CPU in self._claims:
            claimed = self._claims[CPU] + sum(one.claims.get(CPU, 0) for one in residents)
            lacking[CPU] = claimed - ram_for_models(total_ram())
        needs = dict(zip(self._options.cards, self._options.needs))
        for card in seen_cards() if self._options.cards else ():
            uuid, (total, reserved, free) = card["uuid"], map(card["memory"].get, ("total", "reserved", "free"))
            if uuid not in self._claims or not total:
                continue
            here = [one for one in residents if uuid in one.claims]
            claimed = self._claims[uuid] + sum(one.claims[uuid] for one in here)
            margin = max([self._options.margin, *(one.margin for one in here)])
            # By the claims, since an engine grows as it serves. And by what is free, since others may hold memory.
            lacking[uuid] = claimed + margin - total + (reserved or 0)
            if free is not None:
                lacking[uuid] = max(lacking[uuid], self._claims[uuid] - free)
                if free + sum(one.claims[uuid] for one in here if not one.stays) < needs.get(uuid, 0):
                    return []  # no one leaves for a model that would not fit anyway
        return to_evict(lacking, residents)

    def _neighbours(self) -> list[Path]:
        return [folder for folder in self._folder.parent.iterdir() if folder != self._folder] if self._claims else []

    def _pause(self) -> None:
        self._interrupt()
        if self._stays:
            allow(1)
        time.sleep(0.2 if self._stays else 0.01)


def _resident(folder: Path) -> Resident | None:
    loaded = is_locked(folder / "resident")
    if not fits(found := read_json(folder / "resident"), _RESIDENT) or not (loaded or found["stays"]):
        return None
    busy = is_locked(folder / "busy")
    try:
        since = (folder / ("resident" if busy else "busy")).stat().st_mtime
    except OSError:  # it was stopped just now
        return None
    return Resident(folder, found["claims"], found["margin"], found["stays"], busy, since)


def _ask_to_leave(folder: Path, asking: contextlib.ExitStack) -> None:
    with contextlib.suppress(OSError):  # it has gone already
        fcntl.flock(asking.enter_context((folder / "leave").open("rb")), fcntl.LOCK_SH)
        with short_path(folder / GATE) as path, socket.socket(socket.AF_UNIX) as nudge:
            nudge.setblocking(False)
            nudge.connect(path)


@contextlib.contextmanager
def short_path(path: Path) -> Iterator[str]:
    """That of a socket may have only 107 bytes, and a model's name may be longer."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
