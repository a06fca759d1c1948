"""Prints the roles' templates. They are rendered inside the plan, so that an unchanged run needs no task for them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import jinja2

from ...module_utils._system.escaping import shell_word, unit_line, unit_word

_ROLES = Path(__file__).parents[3] / "roles"


class _Escaped(str):
    pass


def _only_escaped(value: object) -> str:
    if not isinstance(value, _Escaped):
        raise TypeError("A template prints a value that has passed no escaping filter.")
    return value


def _filter(escape: Callable[[str], str]) -> Callable[[object], _Escaped]:
    """A list comes out as its words."""

    def apply(value: object) -> _Escaped:
        words = value if isinstance(value, list | tuple) else [value]
        return _Escaped(" ".join(escape(str(word)) for word in words))

    return apply


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_ROLES / "units/templates", _ROLES / "gateway/templates"]),
        undefined=jinja2.StrictUndefined,
        finalize=_only_escaped,
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    escapes: dict[str, Callable[[str], str]] = {
        "command": partial(unit_word, kind="command"),
        "environment": partial(unit_word, kind="environment"),
        "path": partial(unit_word, kind="path"),
        "text": lambda text: unit_line(text).replace("%", "%%"),
        "setting": unit_line,  # in systemd's own syntax
        "shell": shell_word,
    }
    environment.filters = {name: _filter(escape) for name, escape in escapes.items()}
    return environment


def render_template(name: str, /, **values: object) -> str:
    return _environment().get_template(name).render(values)


def role_files(folder: str) -> dict[str, str]:
    """By their paths in it."""
    paths = [path for path in sorted((_ROLES / folder).rglob("*")) if path.suffix in (".js", ".html", ".css", ".svg")]
    return {str(path.relative_to(_ROLES / folder)): path.read_text(encoding="utf-8") for path in paths}


def compile_early(*names: str) -> None:
    """While a module is imported, so that they are compiled once, and not in each of Ansible's forks."""
    for name in names:
        _environment().get_template(name)


compile_early("model.service.j2", "model_sandbox.j2", "sandbox.j2", "llm.target.j2", "gpulab-cards.service.j2")
