"""Renders a chat template as transformers does. A template is untrusted, so this is a program of its own, with limits.

It reads the template and a list of contexts as JSON, and prints a text for each, or null where the template fails.
"""

from __future__ import annotations

import datetime
import json
import resource
import sys
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_CPU_SECONDS = 3
_MEMORY = 2**29
_LONGEST = 2**16


class _Generation(Extension):
    """It marks the assistant's words for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    if sys.platform == "linux":  # macOS refuses this limit
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
    source, contexts = json.load(sys.stdin)
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    jinja.filters["tojson"] = _to_json
    jinja.globals.update(raise_exception=_refuse, strftime_now=datetime.date(2026, 1, 1).strftime)
    template = jinja.from_string(source)

    def text_of(context: dict[str, Any]) -> str | None:
        try:
            text = template.render(context)
        except Exception:  # a template can raise anything
            return None
        return text if len(text) <= _LONGEST else None

    json.dump(list(map(text_of, contexts)), sys.stdout)


if __name__ == "__main__":
    main()
