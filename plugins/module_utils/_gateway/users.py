"""Who is asking, and whether their limits let a request in. Nothing here does I/O, and the clock is handed in."""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections import Counter
from typing import Callable, Iterable, Iterator, Literal

from msgspec import Struct

from .._contract.usage import day_of
from .._relay import limits
from .._relay.errors import HttpError


class User(Struct, frozen=True):
    name: str
    key_sha256: str
    models: frozenset[str] | None = None  # None for all
    max_requests: int | None = None
    requests_per_minute: int | None = None
    expires: str | None = None  # its last day
    admin: bool = False
    group: str | None = None
    tokens_per_day: int | None = None
    priority: Literal["low", "normal", "high"] = "normal"
    shares_cache: bool = False
    metrics_only: bool = False

    def may_use(self, model: str) -> bool:
        return self.models is None or model in self.models


class Users:
    def __init__(self, users: Iterable[User]) -> None:
        # By hash, so that the time of a search tells nothing about a key.
        self._by_hash = {user.key_sha256: user for user in users}
        self.have_budgets = any(user.tokens_per_day for user in self._by_hash.values())

    def owner(self, authorization: str, api_key: str, now: float) -> User:
        """Some clients send both headers, and only one of them has our key."""
        scheme, _, token = authorization.partition(" ")
        keys = filter(None, [token.strip() if scheme.lower() == "bearer" else "", api_key])
        found = (self._by_hash.get(hashlib.sha256(key.encode(errors="replace")).hexdigest()) for key in keys)
        if not (user := next(filter(None, found), None)):
            raise _unauthorized("The API key is missing or wrong.")
        if user.expires and day_of(now) > user.expires:
            raise _unauthorized(f"The last day of this API key was {user.expires}. Ask the lab's admin for more time.")
        return user


def _unauthorized(message: str) -> HttpError:
    return HttpError(401, "invalid_api_key", message, {"WWW-Authenticate": "Bearer"})


def too_many(message: str, seconds: int = 2) -> HttpError:
    return HttpError(429, "rate_limit_exceeded", message, {"Retry-After": str(seconds)})


class Admission:
    """It goes by the users' names, so its counts outlast a reload."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._all = clock, 0
        self._open: Counter[str] = Counter()
        self._large: Counter[str] = Counter()
        self._allowances: dict[str, tuple[float, float]] = {}  # the requests that were left, and when

    @contextlib.contextmanager
    def place(self, user: User) -> Iterator[None]:
        if self._open[user.name] >= (user.max_requests or limits.REQUESTS_OF_A_KEY):
            raise too_many("Too many requests are open with your key.")
        if self._all >= limits.REQUESTS:
            raise too_many("The gateway has too many requests open.")
        if user.requests_per_minute:
            self._spend(user.name, user.requests_per_minute)
        self._all += 1
        self._open[user.name] += 1
        try:
            yield
        finally:
            self._all -= 1
            self._open[user.name] -= 1

    @contextlib.contextmanager
    def large_body(self, user: User) -> Iterator[None]:
        if self._large[user.name] >= limits.LARGE_BODIES_OF_A_KEY:
            raise too_many("Too many large requests are open with your key.")
        self._large[user.name] += 1
        try:
            yield
        finally:
            self._large[user.name] -= 1

    def _spend(self, name: str, rate: int) -> None:
        now = self._clock()
        left, then = self._allowances.get(name, (rate, now))
        if (left := min(left + (now - then) * rate / 60, rate)) < 1:
            raise too_many(f"Your key may send {rate} requests a minute.", math.ceil(60 / rate))
        self._allowances[name] = left - 1, now
