"""The engine's process, and the workers that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time

from .status import StartFailed

_SECONDS_TO_END = 10


class EngineProcess:
    def __init__(self, argv: list[str], environment: dict[str, str]) -> None:
        try:
            self._process = subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
        except OSError as error:
            raise StartFailed(f"Cannot run {argv[0]}: {error.strerror}. Run site.yml again.") from None

    def live(self, seconds: float) -> None:
        """Returns after that long, unless it ends. A status of 0 is a failure too: vLLM exits so when its core dies."""
        end = time.monotonic() + seconds
        while (status := self._process.poll()) is None:
            if (left := end - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.5))  # Popen.wait would wake twenty times a second
        raise StartFailed(
            f"The engine {f'exited with status {status}' if status >= 0 else f'died of signal {-status}'}."
        )

    def owns(self, pid: int) -> bool:
        try:
            return os.getsid(pid) == self._process.pid
        except OSError:
            return False

    def end(self) -> None:
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_END)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
