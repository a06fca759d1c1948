"""Reads `llm_gateway_users`. No message shows a key."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...module_utils._contract.users import DEFAULT_USER
from .._types import parsers
from .._types.problems import BadInput, listed
from .._types.secrecy import holds_key, shown
from .days import parse_day
from .values import parse_secret, parse_words

USER_LIMIT = 5000
_KEYS = ("name", "key", "key_sha256", "models", "max_requests", "requests_per_minute", "expires", "admin")
_MOST_OPEN = 1024
_SHORTEST_KEY = 20  # of those that programs make. `sk-lab` can be a name
# A blank one is a slip more often than the wish for no limit.
_IF_BLANK = {
    "models": "Take it out to allow all models, or write `models: []` to allow none.",
    "max_requests": "Give a number, or take it out for no limit.",
    "requests_per_minute": "Give a number, or take it out for no limit.",
    "expires": "Give the key's last day, or take it out for a key that never expires.",
}


@dataclass(frozen=True)
class UserSpec:
    name: str
    key_sha256: str
    models: tuple[str, ...] | None = None  # None for all
    max_requests: int | None = None
    requests_per_minute: int | None = None
    expires: str | None = None  # its last day
    admin: bool = False

    @property
    def is_limited(self) -> bool:
        return any(one is not None for one in (self.models, self.max_requests, self.requests_per_minute, self.expires))


def hash_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def parse_users(key: str, value: object) -> tuple[UserSpec, ...]:
    if not isinstance(value, list):
        raise BadInput(f"`{key}` must be a list, but is {parsers.kind_of(value)}. Start each user with `- name:`.")
    if len(value) > USER_LIMIT:
        raise BadInput(f"`{key}` has {len(value)} users. The limit is {USER_LIMIT}.")
    users = []
    for position, item in enumerate(value, 1):
        try:
            users.append(_user(parsers.mapping("the entry", item, _KEYS)))
        except BadInput as mistake:
            raise BadInput(f"User {position} of `{key}`: {mistake.message}") from None
    for name, count in Counter(user.name for user in users).items():
        if count > 1:
            positions = listed(position for position, user in enumerate(users, 1) if user.name == name)
            raise BadInput(
                f"`{key}` has {count} users named {shown(name)}, in entries {positions}. Give each a name of its own."
            )
    for digest, count in Counter(user.key_sha256 for user in users).items():
        if count > 1:
            names = listed(_label(user, at) for at, user in enumerate(users, 1) if user.key_sha256 == digest)
            raise BadInput(f"In `{key}`, {names} have the same key. Give each their own.")
    return tuple(sorted(users, key=lambda user: user.name))


def _label(user: UserSpec, position: int) -> str:
    return user.name if shown(user.name) == user.name else f"user {position}"


def _user(entry: dict[str, Any]) -> UserSpec:
    typed = entry.get("name")
    name = parsers.text("name", str(typed) if type(typed) is int else typed)
    if len(name) > 64 or not name.isprintable() or name in (DEFAULT_USER, "0"):
        raise BadInput(f"`name` takes up to 64 printable characters, and cannot be `{DEFAULT_USER}` or `0`. Rename it.")
    if len(name) >= _SHORTEST_KEY and holds_key(name):
        raise BadInput("`name` looks like a key, or holds one, and names show in plans and records. Put it in `key`.")
    if ("key" in entry) == ("key_sha256" in entry):
        raise BadInput("It needs either `key` or `key_sha256`, and not both.")
    for key, fix in _IF_BLANK.items():
        if key in entry and parsers.is_blank(entry[key]):
            raise BadInput(f"`{key}` is empty. {fix}")
    given = {key: value for key, value in entry.items() if value is not None}
    most = {"max_requests": _MOST_OPEN, "requests_per_minute": 1_000_000}
    limits = {key: parsers.whole_number(key, given[key], most=most[key]) for key in most if key in given}
    return UserSpec(
        name,
        hash_of(parse_secret("key", entry["key"])) if "key" in entry else _digest(entry["key_sha256"]),
        parse_words("models", given["models"]) if "models" in given else None,
        limits.get("max_requests"),
        limits.get("requests_per_minute"),
        parse_day("expires", given["expires"]) if "expires" in given else None,
        parsers.boolean("admin", given.get("admin", False)),
    )


def _digest(value: object) -> str:
    if not (match := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})(?: +\*?-)?", str(value).strip().lower())):
        raise BadInput("`key_sha256` must be the 64 hexadecimal digits that `printf %s KEY | sha256sum` prints.")
    if match[1] == hash_of(""):
        raise BadInput("`key_sha256` is the hash of an empty key. Make it again, with the key in place.")
    return match[1]
