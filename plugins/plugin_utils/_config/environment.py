"""`env`: more environment for an engine."""

from __future__ import annotations

import json
import re

from ...module_utils._engines import ENGINES_ON_HOST
from .._types import parsers
from .._types.problems import BadInput
from .._types.secrecy import HIDDEN, shown

_KEY_OWNERS = "|".join(["OPENAI", "GPULAB", *(one.key_variable.partition("_")[0] for one in ENGINES_ON_HOST.values())])
_SECRETS = {
    "llm_api_key": rf"(({_KEY_OWNERS})\w*_)?API_?KEYS?(_FILE)?",
    "llm_hf_token": r"(HF|HUGGING_?FACE)(?!\w*DISABLE)\w*_(TOKEN|KEY)",
}


def parse_environment(key: str, value: object) -> tuple[tuple[str, str], ...]:
    if isinstance(value, list) and all(isinstance(item, str) and "=" in item for item in value):
        value = dict(item.split("=", 1) for item in value)  # as in a compose file
    return tuple((name, _value(key, name, item)) for name, item in sorted(parsers.mapping(key, value).items()))


def _value(key: str, name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        start = _label(re.split(r"[\s=:]", name)[0])
        raise BadInput(f"The key that starts with `{start}` in `{key}` is not a variable's name. Write `NAME: value`.")
    refuse_secret(key, name)
    if name == "CUDA_VISIBLE_DEVICES":
        raise BadInput(f"`{name}` in `{key}` would undo the pin, as indices move. Name the cards in `gpus`.")
    if name == "CUDA_DEVICE_ORDER" and value != "PCI_BUS_ID":
        raise BadInput(f"`{name}` in `{key}` must be PCI_BUS_ID, as the plan sets it. Name the cards in `gpus`.")
    if isinstance(value, bool):
        raise BadInput(
            f'`{shown(name)}` in `{key}` is a boolean. Write the text that the engine wants, in quotes: "{value:d}".'
        )
    if value is None:
        raise BadInput(f'`{_label(name)}` in `{key}` has no value. Give it one, or "" for an empty one.')
    return parsers.verbatim(key, json.dumps(value, default=str) if isinstance(value, dict | list) else str(value))


def _label(name: str) -> str:
    """In braces, any stray word is a name without a value."""
    return shown(name) if name.isupper() else HIDDEN


def refuse_secret(key: str, name: str) -> None:
    for variable, pattern in _SECRETS.items():
        if re.fullmatch(pattern, name.upper()):
            raise BadInput(f"`{shown(name)}` in `{key}` would show in the unit file. Set `{variable}`.")
