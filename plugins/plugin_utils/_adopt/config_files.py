"""An engine's YAML file of `flag: value` lines, as the flags that it stands for."""

from __future__ import annotations

import json

import yaml

from .._engines import ENGINES
from .engines import ADOPTERS
from .files import File
from .flags import Option
from .search import LaunchFinder
from .trees import NotYaml, Table, documents
from .words import Word


def engine_of(tree: Table) -> str | None:
    """The one whose flags are most of the keys."""
    for engine in (engine for engine, adopter in ADOPTERS.items() if adopter.config_flag):
        known = [key for key in tree if f"--{key.replace('_', '-')}" in ENGINES[engine].flags.takes]
        if 2 * len(known) > len(tree) and set(known) - {"host", "port"}:
            return engine
    return None


def options(engine: str, file: File, search: LaunchFinder) -> list[Option]:
    try:
        # The tree has the lines, and refuses aliases that grow without bound. Engines go by YAML's own types.
        tree, values = next(iter(documents(file, search)), None), yaml.safe_load(file.text.replace(":\xa0", ": "))
        if isinstance(tree, Table):
            return [
                _option(engine, str(name), value, tree) for name, value in values.items() if value not in (None, [])
            ]
    except (NotYaml, yaml.YAMLError, ValueError, TypeError):
        pass
    message = f"{ADOPTERS[engine].title}'s config is not read. It must be YAML with `flag: value` lines."
    search.note(file.start, "unresolved", message)
    return []


def _option(engine: str, name: str, value: object, tree: Table) -> Option:
    line, items = tree.lines.get(name, tree.line), value if isinstance(value, list) else [value]
    texts = [item if isinstance(item, str) else json.dumps(item, default=str) for item in items]
    return Option(
        ENGINES[engine].flags.long_name(name),
        line,
        [Word(text.encode(errors="replace").decode(), line) for text in texts],
    )
