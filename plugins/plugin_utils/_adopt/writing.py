"""The YAML that we write. Whatever a text holds, Ansible reads the same text back, and no key or line is added."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml


def inventory(heading: Sequence[str], models: Sequence[tuple[Sequence[str], Mapping[str, Any]]]) -> str:
    """Each model comes with the comments that stand above it."""
    lines = ["---", *_comments(heading, ""), "llm_models:"]
    for comments, keys in models:
        body = yaml.dump([keys], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
        lines += [*_comments(comments, "  "), textwrap.indent(body, "  ")]
    return "\n".join(lines)


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _comments(sentences: Sequence[str], indent: str) -> Iterator[str]:
    for sentence in sentences:
        yield from textwrap.wrap(
            one_line(sentence), 120, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   "
        )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        is_template = text.startswith("#jinja2:") or any(start in text for start in ("{{", "{%", "{#"))
        # Double quotes keep it on one line, and are the only style with escapes.
        style = None if text.isprintable() else '"'
        return self.represent_scalar("!unsafe" if is_template else "tag:yaml.org,2002:str", text, style)

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        """With escapes for what the eye cannot see, such as a change of writing direction."""
        self.allow_unicode = text.isprintable()
        super().write_double_quoted(text, split)
        self.allow_unicode = True

    def represent_items(self, items: list[Any]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, not any(isinstance(i, dict) for i in items))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
