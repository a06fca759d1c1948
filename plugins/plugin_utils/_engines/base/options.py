"""A spec as one engine variant reads it. A flag that the plan also sets counts as the user's choice of that key."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from ..._model.shape import section
from ..._types import parsers
from ..._types.flags import Flag
from ..._types.parsers import Parser
from ..._types.problems import BadInput
from ..._types.spec import ModelSpec
from ..._types.variant import Variant


@dataclass(frozen=True)
class EngineOptions:
    spec: ModelSpec
    variant: Variant
    flags: tuple[Flag, ...] = ()  # those that pass through
    share: float | None = None  # of each card, where a flag fixes it
    # Speculative decoding
    draft_tokens: int = 0
    uses_draft_head: bool = False
    draft_model: str | None = None
    adapters: tuple[str, ...] = ()  # paths or hub ids, as is the draft

    def completed(self) -> Self:
        """With what follows from the flags that pass through."""
        return self

    @property
    def env(self) -> dict[str, str]:
        """The variant's, and the model's own."""
        return dict((*self.variant.env, *self.spec.env))

    def has(self, *names: str) -> bool:
        return any(flag.name.partition(".")[0] in names for flag in self.flags)

    def value(self, name: str) -> str | None:
        return next((flag.values[0] for flag in reversed(self.flags) if flag.name == name and flag.values), None)

    def parsed(self, name: str, parser: Parser, default: Any = 0) -> Any:
        return default if (value := self.value(name)) is None else parser(name, value)

    def sizing(self) -> dict[str, Any]:
        """The choices that set the model's size, by the keys of their stored digest.

        Flags that pass through only change what it needs of its budget.
        """
        spec = self.spec
        return {
            "engine": spec.engine,
            "variant": spec.variant,
            "context": spec.context,
            "concurrency": spec.concurrency,
            "memory": spec.memory,
            "dtype": spec.dtype,
            "kv_cache_dtype": spec.kv_cache_dtype,
            "hosts": spec.hosts if spec.spans else None,
            "share": self.share,
            "task": spec.task,
            "adapters": spec.adapters or None,
            "draft": spec.draft,
            "speculation": spec.speculation,
        }

    @property
    def names(self) -> tuple[str, ...]:
        """All that clients can ask for."""
        return self.spec.names

    def with_flags(self, *flags: Flag) -> Self:
        """And those of them that the user has not given."""
        return replace(self, flags=(*self.flags, *(flag for flag in flags if not self.has(flag.name))))

    @property
    def tls_files(self) -> tuple[str | None, str | None]:
        """Its certificate, and the key if that has a file of its own."""
        return None, None

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls_files[0])

    @property
    def path_prefix(self) -> str:
        """Before each of its routes."""
        return ""

    @property
    def writes_to(self) -> str | None:
        """A folder outside its home."""
        return None

    def json(self, name: str) -> dict[str, Any]:
        """A flag's JSON, and its dotted keys."""
        try:
            whole = json.loads(self.value(name) or "{}")
        except ValueError:
            whole = None
        if not isinstance(whole, dict):
            raise BadInput(f"`{name}` in `args` needs a JSON object. In a string, put single quotes around it.")
        dotted = [flag for flag in self.flags if flag.name.startswith(f"{name}.") and flag.values]
        for flag in dotted:
            *parents, last = flag.name.split(".")[1:]
            place = whole
            for parent in parents:
                place[parent] = place = section(place, parent)
            try:
                place[last] = json.loads(flag.values[0])
            except ValueError:
                place[last] = flag.values[0]
        return whole


class OwnedFlag(NamedTuple):
    """A flag that the plan also sets."""

    field: str  # of the spec or of the options
    parser: Parser
    rival: str | None = None  # the spec's key that it must agree with, if that has another name


def unless(words: tuple[str, ...], parser: Parser) -> Parser:
    return lambda key, value: None if value.lower() in words else parser(key, value)


def parser_name(key: str, value: object) -> str | None:
    """None leaves the choice to the plan."""
    word = "none" if value is False else parsers.text(key, value)
    if word.lower() in ("auto", "none", "off", "no", "false"):
        return None if word.lower() == "auto" else "none"
    if not re.fullmatch(r"\w[\w.-]{0,59}", word, re.ASCII) or value is True:
        raise BadInput(f"{parsers.cannot_be(key, value)} Use `auto`, `none`, or the engine's name for a parser.")
    return word


def names_by_line(key: str, value: str) -> tuple[str, ...]:
    return parsers.texts(key, value.split("\n"))
