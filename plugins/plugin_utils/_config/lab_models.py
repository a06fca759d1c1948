"""Reads `llm_lab_models`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._types.problems import Problem, error
from .._types.spec import DEFAULT_ADDRESS, ModelSpec
from .keys import KEYS_OF_A_MODEL, KEYS_OF_THE_LAB
from .models import read_entries

EXCLUSION = 'To leave a host out, write the pattern in quotes and with no space after the `!`, as in "!desktop".'

LAB_LIMIT = 2048
_EVERYWHERE = "0.0.0.0"


@dataclass(frozen=True)
class LabEntry:
    spec: ModelSpec
    replicas: int = 1
    among: str = "all"


@dataclass(frozen=True, eq=False)
class LabModels:
    entries: Mapping[str, LabEntry]  # to be placed, by name
    spanning: Sequence[ModelSpec]  # they name their own hosts
    problems: Sequence[Problem]  # which the lab reports once, and not each host
    names: frozenset[str]  # the absent ones too


def parse_lab_models(value: object, *, has_gateway: bool) -> LabModels:
    found, problems = read_entries("llm_lab_models", value, KEYS_OF_A_MODEL | KEYS_OF_THE_LAB, LAB_LIMIT)
    entries, spanning = {}, []
    for typed, further in found:
        spec = replace(typed, default_listen=_EVERYWHERE if has_gateway else DEFAULT_ADDRESS, is_of_the_lab=True)
        if spec.state == "absent":
            continue
        if mistake := _mistake(spec, further):
            problems.append(error(spec.name, "input", mistake))
        elif spec.hosts:
            spanning.append(spec)
        else:
            entries[spec.name] = LabEntry(spec, **further)
    return LabModels(entries, spanning, problems, frozenset(spec.name for spec, _ in found))


def _mistake(spec: ModelSpec, further: Mapping[str, Any]) -> str | None:
    if spec.gpus.kind == "exactly":
        return (
            "In `llm_lab_models`, `gpus` cannot name single cards, as the host is not yet chosen. "
            "Use part of a card's name, or move the entry to that host's `llm_models`."
        )
    if re.search(r"!\s", further.get("among", "")):  # Ansible would look for a host whose name begins with a space
        return f"`among` has a space after `!`. {EXCLUSION}"
    if spec.hosts and further:
        return f"`hosts` spreads one replica over those hosts, so it cannot go with `{min(further)}`. Take one out."
    return None
