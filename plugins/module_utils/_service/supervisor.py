"""The main process of the gateway's and the agent's units. It lets new code take over while old code finishes.

So a unit keeps one name through an upgrade, and a reload can fail. It is never on the data path.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from .._contract.services import LISTENER, PYTHON_LINK, RUNTIME_LINK, Name
from .._system.systemd import notify
from .control import ANSWER_SECONDS, exchange, read_line


class _Worker:
    def __init__(self, argv: list[str]) -> None:
        self.argv, (self.channel, theirs) = argv, socket.socketpair()
        self.channel.settimeout(ANSWER_SECONDS)
        environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"}
        with theirs:
            self.process = subprocess.Popen(argv, stdin=theirs.fileno(), pass_fds=[LISTENER], env=environment)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Supervisor:
    def __init__(self, name: Name, folder: Path, control: Path) -> None:
        self._name, self._folder, self._control = name, folder, control
        self._current: _Worker | None = None
        self._retired: list[_Worker] = []

    def run(self) -> int:
        signal.signal(signal.SIGTERM, self._stop)
        if error := self._load().get("error"):
            print(f"It does not start: {error}", file=sys.stderr)
            return 1
        with socket.socket(socket.AF_UNIX) as control:
            self._control.unlink(missing_ok=True)
            control.bind(str(self._control))
            control.listen()
            notify("READY", 1)
            while self._current:
                ready = select.select([control, *(one.channel for one in (self._current, *self._retired))], [], [])[0]
                if self._current.channel in ready:  # it says nothing unasked, so it has ended
                    print(f"It has ended with status {self._current.process.wait()}.", file=sys.stderr)
                    break
                for worker in [one for one in self._retired if one.channel in ready]:
                    self._retired.remove(worker)
                    worker.kill()
                if control in ready:
                    self._serve(control.accept()[0])
        return 1

    def _serve(self, client: socket.socket) -> None:
        with client:
            client.settimeout(5)
            try:
                question = read_line(client)
            except (OSError, ValueError):
                return
            assert self._current
            # A worker that fails to answer ends the unit, and systemd starts it again.
            answer = self._load() if question["ask"] == "load" else exchange(self._current.channel, question)
            with contextlib.suppress(OSError):
                client.sendall(json.dumps(answer).encode() + b"\n")

    def _load(self) -> dict[str, Any]:
        python, runtime = (os.path.realpath(self._folder / link) for link in (PYTHON_LINK, RUNTIME_LINK))
        argv, earlier = [f"{python}/bin/python", "-I", runtime, "work", self._name], self._current
        if earlier and earlier.argv == argv:
            answer = exchange(earlier.channel, {"ask": "load"})
        elif "error" not in (answer := self._start(argv)) and earlier:
            self._retired.append(earlier)
            with contextlib.suppress(OSError):
                exchange(earlier.channel, {"ask": "retire"})
        for worker in [] if "error" in answer else self._retired:  # or a revoked key would work on a kept connection
            with contextlib.suppress(OSError):
                exchange(worker.channel, {"ask": "load"})
        return answer

    def _start(self, argv: list[str]) -> dict[str, Any]:
        try:
            worker = _Worker(argv)
        except OSError as error:
            return {"error": f"cannot run {argv[0]}: {error.strerror}"}
        try:
            answer = exchange(worker.channel, {"ask": "load"})
        except OSError:
            answer = {"error": f"its code does not start. See `gpulab logs {self._name}`"}
        if "error" in answer:
            worker.kill()
        else:
            self._current = worker
        return answer

    def _stop(self, *_: object) -> None:
        workers = list(filter(None, [self._current, *self._retired]))
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            worker.process.wait()
        sys.exit(0)
