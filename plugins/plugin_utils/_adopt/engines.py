"""The engines that can be adopted, and what holds for any of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from .._engines import ENGINES
from .._engines.base.adopter import Adopter

ADOPTERS = {name: engine.adopter for name, engine in ENGINES.items() if engine.adopter}


def of_all(part: Callable[[Adopter], Iterable[str]]) -> tuple[str, ...]:
    return tuple(item for adopter in ADOPTERS.values() for item in part(adopter))


def any_of(part: Callable[[Adopter], Iterable[str]]) -> str:
    """Their patterns as one. With none, it matches nothing."""
    return f"(?:{'|'.join(of_all(part)) or '(?!)'})"


TITLES = " or ".join(adopter.title for adopter in ADOPTERS.values())
COMMANDS = [" ".join(adopter.command) for adopter in ADOPTERS.values()]
SUBCOMMANDS = of_all(lambda adopter: adopter.command[1:])
HINT = any_of(lambda adopter: adopter.hint_patterns)
MENTION = re.compile(any_of(lambda adopter: adopter.mention_patterns))
VARIABLE_PREFIXES = of_all(lambda adopter: adopter.variable_prefixes)
SETTING_PREFIXES = of_all(lambda adopter: adopter.setting_prefixes)
