"""Where an on-demand model's requests wait for its engine. The proxy asks about each one, and reports its end.

Only the method, the path and the key come here. Bodies and answers go through the proxy alone.
"""

from __future__ import annotations

import contextlib
import http.client
import socket
import threading
import time
from email.message import Message
from pathlib import Path
from typing import IO, Callable

from .neighbours import short_path
from .replies import OwnReplies, Reply

_SECONDS_FOR_LOOKS = 2  # for which a model that leaves waits for them


class Gate:
    def __init__(self, path: Path, replies: OwnReplies, on_use: Callable[[bool], None]) -> None:
        """`on_use` is told whether the model is busy, whenever a request begins or ends."""
        self._replies, self._on_use = replies, on_use
        self._lock, self._changed = threading.Condition(), threading.Event()
        self._engine_is_alive: Callable[[], bool] | None = None  # None while it is shut
        # Each by the proxy's number for its connection
        self._waiting: set[str] = set()
        self._running: set[str] = set()
        self._looking: dict[str, float] = {}  # since when. These reach the engine, and are no use of the model
        self._refused: dict[str, Reply] = {}
        self.last_use = self.last_contact = 0.0
        self._server = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with short_path(path) as address:
            self._server.bind(address)
        path.chmod(0o600)
        self._server.listen(socket.SOMAXCONN)

    def start(self, ended: IO[bytes]) -> None:
        """`ended` gives the number of each connection whose request is over."""
        threading.Thread(target=self._accept, daemon=True).start()
        threading.Thread(target=self._follow, args=[ended], daemon=True).start()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_busy(self) -> bool:
        with self._lock:
            return bool(self._running)

    def is_unused(self) -> bool:
        """Whether all that the proxy may still hold is from strangers, or a look that has had its time."""
        with self._lock:
            return not self._waiting and self._has_finished()

    def _has_finished(self) -> bool:
        now = time.monotonic()
        return not self._running and all(now - since > _SECONDS_FOR_LOOKS for since in self._looking.values())

    def note_use(self) -> None:
        with self._lock:
            self.last_use = time.monotonic()
            self._on_use(self.is_busy)

    def wait(self, seconds: float) -> None:
        """Until something has happened, or for that long."""
        self._changed.wait(seconds)
        self._changed.clear()

    def open(self, engine_is_alive: Callable[[], bool]) -> None:
        with self._lock:
            self._engine_is_alive = engine_is_alive
            if self._waiting and engine_is_alive():
                self._running.update(self._waiting)
                self.note_use()
                self._waiting.clear()
                self._lock.notify_all()

    def shut(self) -> bool:
        """Whether no request is running."""
        with self._lock:
            self._engine_is_alive = None
            return self._has_finished()

    def refuse_waiting(self, reply: Reply) -> None:
        with self._lock:
            self._refused.update(dict.fromkeys(self._waiting, reply))
            self._waiting.clear()
            self._lock.notify_all()

    def _accept(self) -> None:
        while True:
            with contextlib.suppress(OSError, RuntimeError):  # out of descriptors or threads, for now
                threading.Thread(target=self._answer, args=[self._server.accept()[0]], daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as reader:
            number = ""
            try:
                if reader.readline():
                    asked = http.client.parse_headers(reader)
                    number = asked.get("X-Connection", "")
                    connection.sendall(_for_the_proxy(self._admit(number, asked)))
            except (OSError, http.client.HTTPException):  # its client has left, and its end may be reported already
                self._end(number)
        self._changed.set()

    def _admit(self, number: str, asked: Message) -> Reply | None:
        """None lets it through."""
        own_reply = self._replies.to(asked)
        with self._lock:
            self.last_contact = time.monotonic()
            if self._engine_is_alive and self._engine_is_alive() and self._replies.has_key(asked):
                if own_reply:
                    self._looking[number] = time.monotonic()
                else:
                    self._running.add(number)
                    self.note_use()
                return None
            if own_reply:
                return own_reply
            self._waiting.add(number)
            self._changed.set()
            self._lock.wait_for(lambda: number not in self._waiting)
            return self._refused.pop(number, None)

    def _follow(self, ended: IO[bytes]) -> None:
        for line in ended:
            self._end(line.decode().strip())
        self._changed.set()

    def _end(self, number: str) -> None:
        with self._lock:
            self._looking.pop(number, None)
            if number in self._running:
                self._running.remove(number)
                self.note_use()
            if number in self._waiting:
                self._waiting.remove(number)
                self._lock.notify_all()
        self._changed.set()


def _for_the_proxy(reply: Reply | None) -> bytes:
    """nginx takes only the headers of this answer."""
    if not reply:
        return b"HTTP/1.0 204 Pass\r\n\r\n"
    headers = {"Status": reply.status, "Type": reply.content_type, "Body": reply.body, "Retry-After": reply.retry_after}
    lines = [f"X-{name}: {value}\r\n" for name, value in headers.items() if value]
    return f"HTTP/1.0 403 Held\r\nContent-Length: 0\r\n{''.join(lines)}\r\n".encode()
