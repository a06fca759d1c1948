"""The order in which the hosts of a run take their steps, so that the replicas of a name are never all down."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from ...module_utils._contract.work import ReplicaChanges


def waves_of(hosts: Mapping[str, Sequence[ReplicaChanges]]) -> dict[str, list[int]]:
    """By host, the wave of each of its steps. At most half of the replicas that go down do so in one wave."""
    steps = [step for own in hosts.values() for step in own]
    served = {name for step in steps for name in _up(step)}
    replicas = Counter(name for step in steps for name in step["down"] if name in served)
    down: Counter[tuple[str, int]] = Counter()
    added: dict[str, int] = defaultdict(int)  # the first wave in which a name's new replicas are up
    back: dict[str, int] = defaultdict(int)  # and in which those that restart are
    waves: dict[str, list[int]] = {}
    for host in sorted(hosts, key=lambda host: (_order(hosts[host]), host)):
        waves[host] = []
        for step in hosts[host]:
            names, up = [name for name in step["down"] if name in served], _up(step)
            floors = [max(added[name], 0 if name in up else back[name]) for name in names]
            wave = next(
                wave
                for wave in itertools.count(max([0, *floors, *(own + 1 for own in waves[host])]))
                if all(down[name, wave] < max(replicas[name] // 2, 1) for name in names)
            )
            wave = 0 if step["spans"] and not waves[host] else wave  # its nodes wait for each other
            down.update((name, wave) for name in names)
            for name in up:
                table = back if name in names else added
                table[name] = max(table[name], wave + 1)
            waves[host].append(wave)
    return waves


def _up(step: ReplicaChanges) -> set[str]:
    return {name for names in step["up"].values() for name in names}


def _order(steps: Sequence[ReplicaChanges]) -> tuple[bool, bool, bool]:
    """Hosts that only add replicas go first, and those that take some away for good go last."""
    removes = any({*step["down"]} - _up(step) for step in steps)
    return not steps[0]["spans"], removes, any(step["down"] for step in steps)


def names_at_risk(step: ReplicaChanges, other: ReplicaChanges, failed_units: Sequence[str]) -> list[str]:
    """Those that this step would take down though their replica has just failed in the other."""
    failed = {name for unit in failed_units for name in other["up"].get(unit, ())}
    return [name for name in step["down"] if name in failed and (name in other["down"] or name not in _up(step))]
