"""The tokens that each user has spent today. Nothing here does I/O, and the time is handed in."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Mapping

from .._contract.durations import DAY
from .._contract.usage import day_of
from .._relay.errors import NO_RETRY, HttpError
from .users import User


class Budgets:
    def __init__(self) -> None:
        self._renewal = 0.0
        self._spent: Counter[str] = Counter()

    def spend(self, name: str, tokens: int, now: float) -> None:
        self._today(now)[name] += tokens

    def catch_up(self, recorded: Mapping[str, int], now: float) -> None:
        """With the records of that day, which also have what earlier processes have served."""
        if now >= self._renewal - DAY:
            spent = self._today(now)
            for name, tokens in recorded.items():
                spent[name] = max(spent[name], tokens)

    def check(self, user: User, now: float, running: int = 0) -> None:
        """`running` are the tokens of a request that has not ended."""
        if user.tokens_per_day and (spent := self._today(now)[user.name] + running) >= user.tokens_per_day:
            seconds = math.ceil(self._renewal - now)
            message = (
                f"Your key has 0 of its {user.tokens_per_day:,} tokens left for today, as it has used {spent:,}. They "
                f"renew on {day_of(self._renewal)} at 00:00 UTC, in {seconds // 3600} h {seconds % 3600 // 60} min."
            )
            raise HttpError(429, "budget_exceeded", message, {"Retry-After": str(seconds), **NO_RETRY})

    def describe(self, user: User, now: float) -> dict[str, Any] | None:
        if not user.tokens_per_day:
            return None
        left = max(user.tokens_per_day - self._today(now)[user.name], 0)
        return {"tokens_per_day": user.tokens_per_day, "left": left, "renews": self._renewal}

    def _today(self, now: float) -> Counter[str]:
        if now >= self._renewal:
            self._renewal, self._spent = (now // DAY + 1) * DAY, Counter()
        return self._spent
