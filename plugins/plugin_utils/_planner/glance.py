"""A look at a host that has neither list, for what it may still have from a time when it did."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._contract.machine import IDENTITY_FILES, identity_in
from ...module_utils._contract.paths import GATEWAY_RUN, GATEWAY_UNIT, STATE_FILE, UNITS
from ...module_utils._contract.recovery import load_state
from ...module_utils._contract.state import State

_MARK = "--gpulab--"
_PARTS = (
    f"cat {' '.join(IDENTITY_FILES)}",
    f"ls -d {GATEWAY_RUN} {UNITS}/multi-user.target.wants/{GATEWAY_UNIT}",
    f"cat {STATE_FILE}",
    "true",
)
GLANCE = "; ".join(f"echo {_MARK}; {part} 2>/dev/null" for part in _PARTS)


class Glance(NamedTuple):
    machine: str
    is_gateway: bool  # now, or after a boot
    state: State


def read_glance(printed: str, host: str) -> Glance | None:
    parts = printed.split(_MARK)
    if len(parts) != len(_PARTS) + 1:
        return None
    _, identity, gateway, state, _ = parts
    return Glance(identity_in(identity), bool(gateway.strip()), load_state(state, {}, host).state)
