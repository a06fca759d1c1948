"""A unit counts as good once it has answered. Until then, the state keeps the last one that did."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from ipaddress import ip_address

from ...module_utils._paths import UNITS, unit_name
from .._commands.units import has_install_section, service_part
from .._hosts.held import Held, State, read_state
from .difference import Changes, StateChange, unit_link


@dataclass(frozen=True)
class Pending:
    state: str  # as it is written before any unit changes
    started: list[str]  # the models that should then answer


def unproven(records: Mapping[str, Held], before: State) -> dict[str, Held | None]:
    """For each model whose unit has not yet answered, the last one that did. A stopped model's place may be taken."""
    return {
        name: before.unproven.get(name, before.models.get(name)) if held.about.get("started") else None
        for name, held in records.items()
        if name in before.unproven
        or name not in before.models
        or not held.about.get("started")
        or _differ(before.models[name], held)
    }


def _differ(one: Held, other: Held) -> bool:
    return (service_part(one.unit), one.front) != (service_part(other.unit), other.front)


def settle(pending: Pending, failures: Mapping[str, str]) -> Changes:
    state = read_state(pending.state)
    failed = {name for name in pending.started if unit_name(name) in failures}
    back = _to_roll_back(state, failed, pending.started)
    changes, records = Changes(), dict(state.models)
    for name in sorted(back):
        unit, good = unit_name(name), state.unproven[name]
        why = "" if name in failed else ", as it stands in another's way"
        good = good if good and _is_safe(good, records[name]) else None
        new, old = {unit: "", **records[name].front}, {unit: good.unit, **good.front} if good else {}
        changes.stop += new
        changes.remove += [path for gone in new if gone not in old for path in (unit_link(gone), f"{UNITS}/{gone}")]
        changes.files += [{"path": f"{UNITS}/{kept}", "text": text} for kept, text in old.items()]
        changes.start += [kept for kept, text in old.items() if has_install_section(text)]
        changes.links += [
            {"path": unit_link(k), "unit": f"{UNITS}/{k}"} for k in changes.start if k in old and k not in new
        ]
        changes.reload = True
        if good:
            records[name] = good
            changes.summary.append(f"{name} goes back to its last good unit{why}.")
        else:
            del records[name]
            changes.summary.append(f"{name} is taken off again{why}.")
    decided = back | (set(pending.started) - failed)
    left = {name: good for name, good in state.unproven.items() if name not in decided}
    causes = {name: failures.get(unit_name(name), "") for name in back & records.keys()}
    text = replace(state, models=records, unproven=left, rolled_back=causes).text()
    changes.state = StateChange.of(text, pending.state, text) if pending.state else None
    return changes


def _is_safe(good: Held, wanted: Held) -> bool:
    """A model never comes back open to more than it is now meant to be."""
    closed = [ip_address(held.about["listen"]).is_loopback for held in (good, wanted)]
    before, now = (re.findall(r"(?m)^IPAddressAllow=(.*)", "".join(h.front.values()) or h.unit) for h in (good, wanted))
    filtered = not now or (bool(before) and set(before[0].split()) <= set(now[0].split()))
    return (good.about["keyed"] or not wanted.about["keyed"]) and (closed[0] or (filtered and not closed[1]))


def _to_roll_back(state: State, failed: set[str], started: list[str]) -> set[str]:
    """Those that failed, and those that took over their cards or ports in the same change."""
    changed = {
        name: good
        for name, good in state.unproven.items()
        if name in started and (not good or _differ(good, state.models[name]))
    }
    back = {name for name in failed if (good := changed.get(name)) and _is_safe(good, state.models[name])}
    while True:
        returning = [good for name in back if (good := changed[name])]
        in_the_way = {name for name in changed if _took_from(state.models[name], changed[name], returning)}
        if in_the_way <= back:
            return back
        back |= in_the_way


def _took_from(now: Held, before: Held | None, others: list[Held]) -> bool:
    grown = {uuid for uuid, claim in _claims(now).items() if claim > _claims(before).get(uuid, 0)} - {"cpu"}
    return any(other.port == now.port or grown & _claims(other).keys() for other in others)


def _claims(held: Held | None) -> Mapping[str, int]:
    return held.seat.claims if held and held.seat else {}
