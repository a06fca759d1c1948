"""The users that a gateway has, as its users.json holds them."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, TypedDict

DEFAULT_USER = "default"  # who has `llm_gateway_api_key`


class UserChanges(TypedDict):
    added: list[str]
    changed: dict[str, list[str]]  # the settings that differ
    removed: list[str]


def _setting(user: Mapping[str, Any], key: str) -> object:
    """One that is off may be null, false or left out."""
    return None if user.get(key) is False else user.get(key)


def user_changes(before: Iterable[Mapping[str, Any]], after: Iterable[Mapping[str, Any]]) -> UserChanges:
    old, new = ({user["name"]: user for user in users} for users in (before, after))
    differing = {
        name: [
            key.replace("_sha256", "")
            for key in {**new[name], **old[name]}
            if _setting(old[name], key) != _setting(new[name], key)
        ]
        for name in old.keys() & new
    }
    return {
        "added": sorted(new.keys() - old),
        "changed": {name: keys for name, keys in sorted(differing.items()) if keys},
        "removed": sorted(old.keys() - new),
    }
