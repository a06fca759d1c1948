"""YAML as tables, lists and words. Every scalar stays text: YAML would read the ports 22:22 as a number."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import yaml

from .files import File
from .search import LaunchFinder
from .words import Line, Word


class Table(dict[str, Any]):
    def __init__(self, line: Line) -> None:
        super().__init__()
        self.line = line
        self.lines: dict[str, Line] = {}
        self.replacing: set[str] = set()  # keys with compose's `!reset` or `!override`

    def copy(self) -> Table:
        other = Table(self.line)
        other.update(self)
        other.lines, other.replacing = dict(self.lines), set(self.replacing)
        return other


def documents(file: File, search: LaunchFinder) -> list[Any]:
    # A web page indents with no-break spaces.
    source = re.sub(r"(?m)^[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?", lambda found: found[0].replace("\xa0", " "), file.text)
    try:
        return [_tree(node, file.start, search) for node in yaml.compose_all(source, yaml.SafeLoader)]
    except yaml.YAMLError as failure:  # without its text, which quotes the line
        mark = getattr(failure, "problem_mark", None)
        raise NotYaml(file.start.plus(mark.line if mark else 0)) from None


class NotYaml(Exception):
    def __init__(self, line: Line) -> None:
        super().__init__(line)
        self.line = line


def _tree(node: yaml.Node, start: Line, search: LaunchFinder) -> Any:
    search.spend()  # aliases of aliases grow without bound
    line = start.plus(node.start_mark.line)
    if node.tag in ("tag:yaml.org,2002:null", "!reset"):
        return None
    if isinstance(node, yaml.ScalarNode):
        # An escape can make half a character, which no file can hold.
        return Word(node.value.encode(errors="replace").decode(), line.plus(node.style in ("|", ">")))
    if isinstance(node, yaml.SequenceNode):
        return [_tree(item, start, search) for item in node.value]
    table, inherited = Table(line), []
    for key, value in node.value:
        name, place = key.value if isinstance(key.value, str) else "", start.plus(key.start_mark.line)
        if key.tag == "tag:yaml.org,2002:merge":
            inherited += as_list(_tree(value, start, search))
            continue
        if name in table:
            search.note(place, "hazard", f"This key is also in {table.lines[name]}. Only the last one is read.")
        table[name], table.lines[name] = _tree(value, start, search), place
        table.replacing |= {name} if value.tag in ("!reset", "!override") else set()
    for base in inherited:
        for name in base if isinstance(base, Table) else ():
            table.setdefault(name, base[name])
            table.lines.setdefault(name, base.lines[name])
    return table


def lookup(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Table) else None
    return value


def text(value: Any, *path: str) -> str:
    return found.text if isinstance(found := lookup(value, *path), Word) else ""


def as_list(value: Any) -> list[Any]:
    """Many keys take one entry or a list."""
    return value if isinstance(value, list) else [] if value is None else [value]


def words(value: Any) -> list[Word]:
    return [
        item if isinstance(item, Word) else Word("{...}", item.line, ("JSON without quotes around it",))
        for item in as_list(value)
        if isinstance(item, Word | Table)
    ]


def tables(value: Any) -> dict[str, Table]:
    return {name: item for name, item in value.items() if isinstance(item, Table)} if isinstance(value, Table) else {}


def with_each_word(value: Any, change: Callable[[Word], Word]) -> Any:
    if isinstance(value, Table):
        value = value.copy()
        value.update({name: with_each_word(item, change) for name, item in value.items()})
    elif isinstance(value, list):
        return [with_each_word(item, change) for item in value]
    return change(value) if isinstance(value, Word) else value
