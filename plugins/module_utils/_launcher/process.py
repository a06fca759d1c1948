"""The engine's process, and the workers that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from typing import IO, Callable

from .status import StartFailed

_SECONDS_TO_END = 10
_KEPT_LINES, _LONGEST_LINE = 1000, 4096


class EngineProcess:
    """Its output passes through here on its way to the journal, which a unit cannot read."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._relay: threading.Thread | None = None
        self._lines: deque[tuple[float, bytes]] = deque(maxlen=_KEPT_LINES)

    def start(self, argv: list[str], environment: dict[str, str]) -> None:
        self._lines.clear()
        try:
            self._process = subprocess.Popen(
                argv,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            raise StartFailed(f"Cannot run {argv[0]}: {error.strerror}. Run site.yml again.") from None
        self._relay = threading.Thread(target=self._pass_on, args=[self._process.stdout], daemon=True)
        self._relay.start()

    def _pass_on(self, output: IO[bytes]) -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                self._lines.append((time.monotonic(), line))
                with contextlib.suppress(OSError):
                    os.write(sys.stdout.fileno(), line)

    def last_lines(self, seconds: float) -> list[str]:
        since = time.monotonic() - seconds
        return [line.decode(errors="replace") for when, line in self._lines.copy() if when > since]

    def is_alive(self) -> bool:
        """A killed process loses this link at once, though freeing its memory may take seconds."""
        process = self._process
        return bool(process and os.path.exists(f"/proc/{process.pid}/exe"))

    def live(self, seconds: float) -> None:
        """Returns after that long, unless it has ended. Status 0 is a failure too: vLLM exits so when its core dies."""
        assert self._process
        time.sleep(seconds)
        if (status := self._process.poll()) is not None:
            raise StartFailed(
                f"The engine {f'exited with status {status}' if status >= 0 else f'died of signal {-status}'}."
            )

    def owns(self, pid: int) -> bool:
        try:
            return bool(self._process and os.getsid(pid) == self._process.pid)
        except OSError:
            return False

    def end(self) -> None:
        """Returns once its memory is free."""
        if not (process := self._process):
            return
        process.terminate()
        _wait_until(lambda: process.poll() is not None)
        _kill_group(process.pid)
        process.wait()
        _wait_until(lambda: not _kill_group(process.pid))
        self._process = None
        if self._relay:
            self._relay.join(1)


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_END
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)


def _kill_group(leader: int) -> bool:
    """Whether any of it was left."""
    try:
        os.killpg(leader, signal.SIGKILL)
    except ProcessLookupError:
        return False
    return True
