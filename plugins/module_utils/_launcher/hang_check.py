"""Watches a serving engine for a hang. It has a thread, since a question to a hung engine takes long."""

from __future__ import annotations

import threading
import time

from .._engines.protocol import Client, EngineOnHost
from .status import StartFailed


class HangCheck:
    def __init__(self, kind: EngineOnHost, client: Client, patience: int) -> None:
        self._watchdog, self._patience = kind.watchdog(client, patience), patience
        self._over, self._hangs = threading.Event(), False

    def __enter__(self) -> HangCheck:
        if self._patience:
            threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def check(self) -> None:
        if self._hangs:
            raise StartFailed(f"The engine hangs: no answer and no progress for {self._patience} s (`hang_timeout`).")

    def _watch(self) -> None:
        alive, interval = time.monotonic(), self._patience / 5
        while not self._hangs and not self._over.wait(interval):
            if self._watchdog.shows_life(min(interval, 30)):
                alive = time.monotonic()
            self._hangs = time.monotonic() - alive > self._patience
