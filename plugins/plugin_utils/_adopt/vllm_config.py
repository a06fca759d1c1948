"""vLLM's `--config` file, as the flags that it stands for."""

from __future__ import annotations

import json

import yaml

from .._engines import ENGINES
from .files import File
from .flags import Option
from .search import Search
from .trees import NotYaml, Table, documents
from .words import Word


def options(file: File, search: Search) -> list[Option]:
    try:
        # The tree has the lines, and refuses aliases that grow without bound. vLLM goes by YAML's own types.
        tree, values = next(iter(documents(file, search)), None), yaml.safe_load(file.text.replace(":\xa0", ": "))
        if isinstance(tree, Table):
            return [_option(str(name), value, tree) for name, value in values.items() if value not in (None, [])]
    except (NotYaml, yaml.YAMLError, ValueError, TypeError):
        pass
    search.note(file.start, "unresolved", "vLLM's config is not read. It must be YAML with `flag: value` lines.")
    return []


def _option(name: str, value: object, tree: Table) -> Option:
    line, items = tree.lines.get(name, tree.line), value if isinstance(value, list) else [value]
    texts = [item if isinstance(item, str) else json.dumps(item, default=str) for item in items]
    return Option(
        ENGINES["vllm"].flags.long_name(name),
        line,
        [Word(text.encode(errors="replace").decode(), line) for text in texts],
    )
