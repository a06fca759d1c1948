"""Reads `llm_gateway_users` and `llm_gateway_groups`. No message shows a key."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ...module_utils._contract.users import DEFAULT_USER
from .._types import parsers
from .._types.problems import BadInput, did_you_mean, listed
from .._types.secrecy import holds_key, shown
from .days import parse_day
from .values import parse_secret, parse_tokens, parse_words

USER_LIMIT = 5000
_OF_A_GROUP = (
    "name", "models", "max_requests", "requests_per_minute", "tokens_per_day", "priority", "shares_cache", "expires",
    "admin", "metrics_only",
)  # fmt: skip
USER_KEYS = ("name", "key", "key_sha256", "group", *_OF_A_GROUP[1:])
_MOST_OPEN = 1024
_SHORTEST_KEY = 20  # of those that programs make. `sk-lab` can be a name
# A blank one is a slip more often than the wish for no limit.
_IF_BLANK = {
    "models": "Take it out to allow all models, or write `models: []` to allow none.",
    "max_requests": "Give a number, or take it out for no limit.",
    "requests_per_minute": "Give a number, or take it out for no limit.",
    "tokens_per_day": "Give a number, or take it out for no limit.",
    "group": "Name a group, or take it out.",
    "expires": "Give the key's last day, or take it out for a key that never expires.",
}
_PARSERS: dict[str, parsers.Parser] = {
    "group": lambda key, value: _name(key, value),
    "models": parse_words,
    "max_requests": partial(parsers.whole_number, most=_MOST_OPEN),
    "requests_per_minute": partial(parsers.whole_number, most=1_000_000),
    "tokens_per_day": parse_tokens,
    "priority": partial(parsers.choice, options=("low", "normal", "high")),
    "shares_cache": parsers.boolean,
    "expires": parse_day,
    "admin": parsers.boolean,
    "metrics_only": parsers.boolean,
}


@dataclass(frozen=True)
class UserSpec:
    name: str
    key_sha256: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # only those that were given

    @property
    def is_limited(self) -> bool:
        return not (_IF_BLANK.keys() - {"group"}).isdisjoint(self.settings)


Groups = Mapping[str, Mapping[str, Any]]  # their settings, by name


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
            users.append(parse_user(parsers.mapping("the entry", item, USER_KEYS)))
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


def parse_groups(key: str, value: object) -> Groups:
    if not isinstance(value, list):
        raise BadInput(f"`{key}` must be a list, but is {parsers.kind_of(value)}. Start each group with `- name:`.")
    if len(value) > USER_LIMIT:
        raise BadInput(f"`{key}` has {len(value)} groups. The limit is {USER_LIMIT}.")
    groups = {}
    for position, item in enumerate(value, 1):
        try:
            entry = parsers.mapping("the entry", item, _OF_A_GROUP)
            if (name := _name("name", entry.get("name"))) in groups:
                raise BadInput(f"There is a group named {shown(name)} already. Give each a name of its own.")
            groups[name] = _settings(entry)
        except BadInput as mistake:
            raise BadInput(f"Group {position} of `{key}`: {mistake.message}") from None
    return groups


def with_groups(users: Sequence[UserSpec], groups: Groups) -> Iterator[UserSpec]:
    """Each with its group's settings, where it has none of its own."""
    for user in users:
        if (name := user.settings.get("group")) and name not in groups:
            hint = did_you_mean(name, sorted(groups)) or " Add it there, and check that its file is loaded."
            raise BadInput(
                f"The user {user.name} is in the group {shown(name)}, which `llm_gateway_groups` lacks.{hint}"
            )
        yield replace(user, settings={**groups[name], **user.settings}) if name else user


def parse_user(entry: Mapping[str, Any]) -> UserSpec:
    if (name := _name("name", entry.get("name"))) in (DEFAULT_USER, "0"):
        raise BadInput(f"`name` cannot be `{DEFAULT_USER}` or `0`. Rename it.")
    if ("key" in entry) == ("key_sha256" in entry):
        raise BadInput("It needs either `key` or `key_sha256`, and not both.")
    digest = hash_of(parse_secret("key", entry["key"])) if "key" in entry else _digest(entry["key_sha256"])
    return UserSpec(name, digest, _settings(entry))


def parse_setting(key: str, value: object) -> object:
    return _PARSERS[key](key, value)


def _name(key: str, typed: object) -> str:
    name = parsers.text(key, str(typed) if type(typed) is int else typed)
    if len(name) > 64 or not name.isprintable():
        raise BadInput(f"`{key}` takes up to 64 printable characters. Rename it.")
    if len(name) >= _SHORTEST_KEY and holds_key(name):
        raise BadInput(f"`{key}` looks like a key, or holds one, and names show in plans and records. Put it in `key`.")
    return name


def _settings(entry: Mapping[str, Any]) -> dict[str, Any]:
    for key, fix in _IF_BLANK.items():
        if key in entry and parsers.is_blank(entry[key]):
            raise BadInput(f"`{key}` is empty. {fix}")
    return {key: parse(key, entry[key]) for key, parse in _PARSERS.items() if entry.get(key) is not None}


def _digest(value: object) -> str:
    if not (match := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})(?: +\*?-)?", str(value).strip().lower())):
        raise BadInput("`key_sha256` must be the 64 hexadecimal digits that `printf %s KEY | sha256sum` prints.")
    if match[1] == hash_of(""):
        raise BadInput("`key_sha256` is the hash of an empty key. Make it again, with the key in place.")
    return match[1]
