"""Our variables, as Ansible holds them for one host.

They are read here rather than passed as task arguments: `default(omit)` would turn a key that
refers to an undefined variable into no key at all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError, AnsibleTemplateSyntaxError, AnsibleUndefinedVariable
from ansible.template import Templar

from .._config.settings import Settings, parse_variable
from .._types.problems import BadInput
from .._types.secrecy import is_name
from .internals import loader_of
from .spelling import Spellings, place_of


def read_variables(templar: Templar, held: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    found, spellings = {}, Spellings(loader_of(templar))
    for name in names:
        if name in held:
            try:
                value = templar.template(held[name])
            except AnsibleError as failure:
                raise BadInput(
                    f"`{name}` cannot be read{place_of(held[name])}: {_cause(failure)}. "
                    "Mend the template, or put `!unsafe` before text whose braces are not meant for Ansible."
                ) from None
            spellings.check(name, value)
            found[name] = _plain(value)
    return found


def read_settings(templar: Templar, held: Mapping[str, Any], *names: str) -> Settings:
    """For a task that needs only these, or whose arguments must not show them."""
    found = read_variables(templar, held, [f"llm_{name}" for name in names])
    parsed = {name.removeprefix("llm_"): parse_variable(name, value) for name, value in found.items()}
    return Settings(**{name: value for name, value in parsed.items() if value is not None})


def _cause(failure: AnsibleError) -> str:
    """Not in Ansible's words, which quote the template and the arguments of its lookups."""
    if isinstance(failure, AnsibleUndefinedVariable):
        name = re.fullmatch(r"'(\w+)' is undefined|.* has no attribute '(\w+)'", failure.message)
        typed = name[1] or name[2] if name else ""
        return f"`{typed}` is undefined" if is_name(typed) else "something that it refers to is undefined"
    if plugin := re.match(r"The (\w+) plugin '([\w.]+)' failed", failure.message):
        return f"the {plugin[1]} `{plugin[2]}` failed"
    if isinstance(failure, AnsibleTemplateSyntaxError):
        return "a template in it has a mistake of syntax, or an unknown filter"
    if "vault" in failure.message.lower():
        return "it cannot be decrypted, so check the vault's password"
    return "a template in it failed"


def _plain(value: Any) -> Any:
    """Without Ansible's subclasses, which carry tags such as the trust to be templated."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return "".join(iter(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)
