"""Which replica has a conversation's cache. It keeps only hashes, does no I/O, and the clock is handed in."""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Callable, Mapping

from .._engines import APIS
from .._relay import limits
from .bodies import Body
from .replicas import Replica

_HEADERS = (
    "X-Claude-Code-Session-Id", "X-Claude-Code-Agent-Id",
    "Session-Id", "Thread-Id", "Session_Id", "Thread_Id",  # of Codex
    "X-Session-Id",  # of OpenCode
    "X-OpenWebUI-Chat-Id",
)  # fmt: skip
_ROUTES = ("/completions", "/messages", "/responses", *(route for api in APIS for route in api.routes_by_choice))
_KEPT_SECONDS, _LONGEST_WAIT = 3600, 30
_WORTH_SHARING = 1  # seconds
_LEAST_TO_MEASURE = 256  # tokens


def conversation_key(salt: str, name: str, path: str, headers: Mapping[str, str], body: Body) -> bytes | None:
    """`salt` tells whose cache it is."""
    if not path.endswith(_ROUTES):
        return None
    named = [headers[header] for header in _HEADERS if header in headers]
    if not (sign := body.found.members.get("prompt_cache_key") or named or body.opening()):
        return None
    return hashlib.blake2b(ascii((salt, name, sign)).encode(), digest_size=16).digest()


@dataclass(eq=False)
class Conversation:
    home: Replica | None = None
    tokens: int = 0
    open_requests: int = 0
    last_seen: float = 0
    is_forgotten: bool = False  # though a request of it may still wait

    @property
    def patience(self) -> float:
        """A turn waits for its replica as long as another would take to read it anew. So it loses at most that."""
        return min(self.tokens / self.home.prompt_speed, _LONGEST_WAIT) if self.home else 0

    @property
    def is_worth_joining(self) -> bool:
        """Requests that run side by side are a batch, and are spread unless they have much in common."""
        return not self.open_requests or self.patience >= _WORTH_SHARING

    def move_to(self, replica: Replica | None) -> None:
        if self.is_forgotten:
            return
        if self.home:
            self.home.conversations -= 1
        if replica:
            replica.conversations += 1
        self.home = replica

    def note_answer(self, replica: Replica, prompt: int, completion: int, reading_seconds: float | None) -> None:
        if not self.tokens and reading_seconds and prompt >= _LEAST_TO_MEASURE:  # only a first turn is read whole
            replica.prompt_speed = 1 / (0.8 / replica.prompt_speed + 0.2 * reading_seconds / prompt)
        self.tokens = prompt + completion


class Conversations:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._by_key: OrderedDict[bytes, Conversation] = OrderedDict()  # the least recently seen first

    def __len__(self) -> int:
        return len(self._by_key)

    def find(self, key: bytes) -> Conversation:
        now = self._clock()
        while self._by_key and (
            len(self._by_key) >= limits.CONVERSATIONS + (key in self._by_key)
            or next(iter(self._by_key.values())).last_seen < now - _KEPT_SECONDS
        ):
            forgotten = self._by_key.popitem(last=False)[1]
            forgotten.move_to(None)
            forgotten.is_forgotten = True
        found = self._by_key.setdefault(key, Conversation())
        found.last_seen = now
        self._by_key.move_to_end(key)
        return found
