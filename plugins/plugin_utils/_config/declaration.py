"""How a variable or a key of a model is declared. Its parsing and its documentation follow from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .._types.parsers import Parser

Section = Literal["models", "host", "controller", "run", "gateway", "driver"]


@dataclass(frozen=True)
class Declared:
    parser: Parser | None  # None where it is read elsewhere
    description: str
    kind: str = "str"  # for the reference: the parser takes more forms
    choices: Sequence[str] = ()
    default: object = None  # as the reference shows it
    section: Section = "host"
    if_blank: str = ""  # the fix, for a variable whose default is too open to follow from a value that was forgotten


def variable(
    default: Any,
    section: Section,
    parser: Parser | None,
    description: str,
    *,
    kind: str = "str",
    secret: bool = False,
    if_blank: str = "",
) -> Any:
    """A field of `Settings`."""
    shown = default if isinstance(default, str | int) and kind != "raw" else None
    declared = Declared(parser, description, kind, (), shown, section, if_blank)
    return field(default_factory=lambda: default, repr=not secret, metadata={"declared": declared})
