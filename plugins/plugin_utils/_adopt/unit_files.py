"""The systemd units in a file, each with the settings of its drop-ins after its own."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .engines import MENTION
from .files import File, continued_lines
from .search import LaunchFinder
from .words import Word, joined

# What `systemctl cat`, `tail` or a person puts above a unit.
_HEADING = re.compile(
    r"[#;=>$\s-]*(?:(?:sudo |cat |File: )*)(?:\S*/)?([\w@:.\\-]+\.(?:service|container))(\.d/\S+)?[\s<=:-]*"
)


class Setting(NamedTuple):
    section: str
    key: str
    value: Word
    pieces: list[Word]  # its lines


@dataclass
class UnitFile:
    name: str  # empty where nothing tells it
    is_drop_in: bool = False
    settings: list[Setting] = field(default_factory=list)

    def values(self, key: str, section: str = "Service") -> list[Setting]:
        """An empty value drops those before it."""
        found: list[Setting] = []
        for setting in self.settings:
            if (setting.section, setting.key) == (section, key):
                found = [*found, setting] if setting.value.text else []
        return found


def units(file: File, search: LaunchFinder) -> list[UnitFile]:
    found: list[UnitFile] = []
    for unit in _pasted(file, search):
        starts = [setting.value.text for setting in unit.settings if setting.key in ("ExecStart", "Image")]
        amends = unit.is_drop_in or (not unit.name and not any(starts[:1]))
        named = [other for other in found if other.name == unit.name] if unit.name else found
        owners = named or [other for other in found if not other.name]
        if amends and owners:
            owners[-1].settings += unit.settings
        elif any(setting.section in ("Service", "Container") for setting in unit.settings):
            found.append(unit)
    if len(found) == 1 and file.name.endswith((".service", ".container")):
        found[0].name = posixpath.basename(file.name)
        loose = posixpath.join(posixpath.dirname(file.name), "override.conf")
        if search.files.has(loose):
            search.note(
                file.start, "unresolved", f"{loose} is not read. Move it into {file.name}.d, if it belongs there."
            )
    for unit in found:
        for drop_in in _drop_ins(unit.name, posixpath.dirname(file.name), search) if unit.name else ():
            if drop_in.name != file.name:
                unit.settings += [setting for part in _pasted(drop_in, search) for setting in part.settings]
    return found


def _pasted(file: File, search: LaunchFinder) -> Iterator[UnitFile]:
    lines = file.text.split("\n")
    headings = [(at, found) for at, line in enumerate(lines) if len(line) < 300 and (found := _HEADING.fullmatch(line))]
    unit, section, seen = UnitFile(""), "Service", set[str]()
    for pieces in continued_lines(file):
        whole = joined(pieces, pieces[0].line, " ")
        key, has_value, value = map(str.strip, whole.text.partition("="))
        if header := re.fullmatch(r"\[([\w-]+)\]", key):
            section, heading = header[1], None
            while headings and file.start.plus(headings[0][0]) < whole.line:
                heading = headings.pop(0)[1]
            if heading or section in seen or (section == "Unit" and "Service" in seen):
                yield unit
                unit, seen = UnitFile(heading[1], bool(heading[2])) if heading else UnitFile(""), set()
            seen.add(section)
        elif has_value and key.isalpha():
            unit.settings.append(Setting(section, key, whole.but(value), pieces))
        elif MENTION.search(whole.text) and not _HEADING.fullmatch(whole.text[:300]):
            search.note(whole.line, "unresolved", "This is no setting of a unit, and is not read. Adopt it alone.")
    yield unit


def _drop_ins(name: str, folder: str, search: LaunchFinder) -> list[File]:
    """In the order of their names. Of two with one name, the folder that is more specific wins."""
    stem, _, kind = name.rpartition(".")
    prefixes = [f"{stem[: at + 1]}.{kind}" for at, character in enumerate(stem) if character in "-@"]
    paths: dict[str, str] = {}
    for owner in (kind, *prefixes, name):
        inside = posixpath.join(folder, f"{owner}.d")
        paths |= {file: f"{inside}/{file}" for file in search.files.inside(inside) if file.endswith(".conf")}
    return [file for name in sorted(paths) if (file := search.exactly(paths[name]))]
