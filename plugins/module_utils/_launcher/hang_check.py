"""Watches a serving engine for a hang. It has a thread, since a question to a hung engine takes long."""

from __future__ import annotations

import threading
import time

from .._contract.events import NO_PROGRESS
from .._system.systemd import notify
from .loader import Loader
from .status import StartFailed

_LOOK_SECONDS, _SUSPECT_SECONDS = 15, 50


class HangCheck:
    def __init__(self, loader: Loader, patience: int, *, is_on_cards: bool) -> None:
        self._watchdog, self._patience = loader.kind.watchdog(loader.probe, patience), patience
        self._over, self._hangs, self._alive = threading.Event(), False, time.monotonic()
        # On a CPU, one batch can take minutes.
        self._suspect_after = min(patience / 2, _SUSPECT_SECONDS) if is_on_cards else patience / 2
        self._status, self._is_suspect = loader.status, False

    def __enter__(self) -> HangCheck:
        if self._patience:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def check(self) -> None:
        if self._hangs:
            raise StartFailed(f"The engine hangs: no answer and no progress for {self._patience} s (`hang_timeout`).")
        if self._patience and self._is_suspect != (time.monotonic() - self._alive > self._suspect_after):
            self._is_suspect = not self._is_suspect
            fate = f"for {self._suspect_after:.0f} s, and is restarted after {self._patience} s (`hang_timeout`)."
            notify("STATUS", f"{self._status}. {NO_PROGRESS} {fate}" if self._is_suspect else self._status)

    def _watch(self) -> None:
        interval = min(self._patience / 5, _LOOK_SECONDS)
        while not self._hangs and not self._over.wait(interval):
            if self._watchdog.shows_life(interval):
                self._alive = time.monotonic()
            self._hangs = time.monotonic() - self._alive > self._patience
