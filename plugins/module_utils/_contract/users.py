"""The users that a gateway has, as its table.js holds them."""

from __future__ import annotations

import json
from typing import Any, TypedDict

TABLE_FILE = "table.js"
DEFAULT_USER = "default"  # who has `llm_gateway_api_key`


class UserChanges(TypedDict):
    added: list[str]
    changed: dict[str, list[str]]  # the settings that differ
    removed: list[str]


def users_in(table: str) -> dict[str, dict[str, Any]]:
    """By name. The first release's table has none."""
    try:
        lines = json.loads(table[len("export default ") :].rstrip(";\n"))["users"].split("\n")
        entries = [{"key": key, **json.loads(text)} for key, _, text in (one.partition("\t") for one in lines if one)]
    except (ValueError, KeyError):
        return {}
    return {entry["name"]: entry for entry in entries}


def user_changes(old_table: str, new_table: str) -> UserChanges:
    old, new = users_in(old_table), users_in(new_table)
    differing = {name: [key for key in new[name] if old[name].get(key) != new[name][key]] for name in old.keys() & new}
    return {
        "added": sorted(new.keys() - old),
        "changed": {name: keys for name, keys in sorted(differing.items()) if keys},
        "removed": sorted(old.keys() - new),
    }
