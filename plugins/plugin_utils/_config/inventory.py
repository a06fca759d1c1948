"""Our variables, as Ansible holds them for one host.

They are read here rather than passed as task arguments: `default(omit)` would turn a key that
refers to an undefined variable into no key at all.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.template import Templar

from .._core.problems import BadInput
from .settings import PARSERS, Settings


def read_variables(templar: Templar, held: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    found = {}
    for name in names:
        if name in held:
            try:
                found[name] = _plain(templar.template(held[name]))
            except AnsibleError as failure:
                raise BadInput(
                    f"`{name}` cannot be read: {failure.message.rstrip('.')}. "
                    "Define what it refers to, or put `!unsafe` before text whose braces are meant for the engine."
                ) from None
    return found


def read_settings(templar: Templar, held: Mapping[str, Any], *names: str) -> Settings:
    """For a task that needs only these, or whose arguments must not show them."""
    found = read_variables(templar, held, [f"llm_{name}" for name in names])
    return Settings(**{name[4:]: PARSERS[name](name, value) for name, value in found.items() if value is not None})


def _plain(value: Any) -> Any:
    """Without Ansible's subclasses, which carry tags such as the trust to be templated."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return "".join(iter(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)
