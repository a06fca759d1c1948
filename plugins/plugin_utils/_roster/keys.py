"""Makes the keys, and writes both files. Nobody's key is ever changed, lost or printed."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...module_utils._system.files import write_whole
from .._config.users import hash_of
from .._types.problems import BadInput, counted, listed, some
from .people import Roster, read_roster
from .table import read_table, table_text
from .users_file import UsersFile


@dataclass(frozen=True)
class KeysMade:
    has_changed: bool
    lines: list[str]


def make_keys(source: Path, target: Path, out: Path, *, check_mode: bool) -> KeysMade:
    if len({path.resolve() for path in (source, target, out)}) < 3:
        raise BadInput("`llm_keys_from`, `llm_keys_to` and `llm_keys_out` must be three different files.")
    roster = read_roster(source)
    try:
        users = UsersFile(target, target.read_text(encoding="utf-8-sig") if target.exists() else "")
    except (OSError, UnicodeDecodeError):
        raise BadInput(f"Cannot read {target} as text in UTF-8. Correct `llm_keys_to`.") from None
    new = [person for person in roster.people if person.name not in users.entries]
    keys = {person.name: f"sk-{secrets.token_hex(24)}" for person in new if not person.key_sha256}
    changed = [one.name for one in roster.people if one.name in users.entries and users.update(one, roster.settings)]
    for person in new:
        users.add(person, person.key_sha256 or hash_of(keys[person.name]))
    handed_out = {**_earlier_keys(out), **keys} if keys else {}
    if keys and not check_mode:  # first, since a hash whose key is lost would pass for done
        _write(out, table_text([("name", "key"), *handed_out.items()]), 0o600)
    if (new or changed) and not check_mode:
        _write(target, users.text(), target.stat().st_mode & 0o777 if target.exists() else None)
    lines = [f"{target} gets {counted(len(new), 'new user')}."]
    lines += [f"{out} gets {counted(len(keys), 'key')}. Hand them out, and then delete it."] if keys else []
    lines += [f"The settings of {some(changed)} change."] if changed else []
    return KeysMade(bool(new or changed), [*lines, *_remarks(roster, users, target)])


def _remarks(roster: Roster, users: UsersFile, target: Path) -> Iterator[str]:
    if roster.ignored:
        yield f"These columns are no settings of a user, and were left out: {listed(roster.ignored)}."
    if others := users.entries.keys() - {person.name for person in roster.people}:
        yield f"The roster lacks {some(others)}. To end their keys, take them out of {target}."
    hashes = {person.name: person.key_sha256 for person in roster.people if person.key_sha256}
    if kept := [
        name for name, entry in users.entries.items() if hashes.get(name) not in (None, entry.get("key_sha256"))
    ]:
        yield f"The keys of {some(kept)} stay as they are in {target}, whatever the roster gives."


def _earlier_keys(out: Path) -> dict[str, str]:
    """They may not have been handed out yet."""
    if not out.is_file() or not out.stat().st_size:
        return {}
    table = read_table(out)
    if table.columns != ["name", "key"] or any(len(row) != 2 for row in table.rows.values()):
        raise BadInput(f"{out} has other columns than `name` and `key`. Name another file in `llm_keys_out`.")
    return {row[0]: row[1] for row in table.rows.values()}


def _write(path: Path, text: str, mode: int | None) -> None:
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is no plain file. Name another.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path.resolve(), text, mode)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
