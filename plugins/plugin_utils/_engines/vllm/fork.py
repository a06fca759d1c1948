"""What the sm70 fork knows. The lists are from its commit ae13773, which is older than ours, so they only warn."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .variants import FORK, VllmVariant


@dataclass(frozen=True)
class ForkNames:
    architectures: list[str]
    flags: list[str]
    variables: list[str]


@cache
def _names() -> ForkNames:
    return ForkNames(**json.loads(Path(__file__).with_name("vllm-sm70.json").read_bytes()))


def fork_names(variant: VllmVariant) -> ForkNames | None:
    return _names() if variant.source == FORK.source else None
