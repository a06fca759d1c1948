"""Which loaded models have to leave so that another fits."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, NamedTuple, Sequence


class Resident(NamedTuple):
    folder: Path
    claims: Mapping[str, int]  # by UUID
    margin: int
    stays: bool  # it is always on
    busy: bool
    since: float  # its last use, or its load if it is busy


def to_evict(lacking: Mapping[str, int], residents: Sequence[Resident]) -> list[Resident]:
    """Idle ones before busy ones, the least recently used first, and none whose memory is not needed."""

    def left(leaving: Sequence[Resident]) -> dict[str, int]:
        return {uuid: max(size - sum(one.claims.get(uuid, 0) for one in leaving), 0) for uuid, size in lacking.items()}

    chosen = sorted((one for one in residents if not one.stays), key=lambda one: (one.busy, one.since))
    best = left(chosen)
    for one in reversed(chosen.copy()):
        if left(others := [other for other in chosen if other is not one]) == best:
            chosen = others
    return chosen
