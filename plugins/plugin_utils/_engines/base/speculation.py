"""What holds for the key `speculation` in every engine."""

from __future__ import annotations

from collections.abc import Collection

from ..._types.problems import BadInput
from ..._types.spec import ModelSpec

IDLE_HEAD = "its head for speculation lies idle, as that is not faster everywhere; `speculation: mtp` uses it"


def check_said_once(spec: ModelSpec, kinds_in_flags: Collection[str]) -> None:
    if spec.speculation and set(kinds_in_flags) - {spec.speculation}:
        rival = "`draft`" if spec.draft else "a flag in `args`"
        raise BadInput(f"`speculation: {spec.speculation}` clashes with {rival}. Keep one of them.")
