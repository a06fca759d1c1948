"""A unit counts as good once it has answered. Until then, the state keeps the last one that did."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from ipaddress import ip_address

from ...module_utils._contract.paths import UNITS, unit_name
from ...module_utils._contract.state import SavedModel, State
from ...module_utils._contract.state_file import read_state, write_state
from .._render.helper_units import starts_at_boot
from .difference import Changes, state_change, unit_file, unit_link


def still_pending(
    records: Mapping[str, SavedModel], before: State, restarted: Collection[str] = ()
) -> dict[str, SavedModel | None]:
    """For each model whose unit has not yet answered, the last one that did. A stopped model's place may be taken.

    `restarted` has those that run on until their files are written, so that an interrupted run is not forgotten.
    """
    return {
        name: before.pending.get(name, before.models.get(name)) if saved.started else None
        for name, saved in records.items()
        if name in before.pending
        or name in restarted
        or name not in before.models
        or not saved.started
        or _differ(before.models[name], saved)
    }


def _differ(one: SavedModel, other: SavedModel) -> bool:
    return (one.info and one.info.process, one.proxy_units) != (other.info and other.info.process, other.proxy_units)


def may_reload(changes: Changes) -> bool:
    """Now, or in a rollback of what an earlier run left undecided."""
    state = read_state(changes.state["text"]) if changes.state and changes.start else State()
    return changes.reload or any(good and _differ(good, state.models[name]) for name, good in state.pending.items())


def commit_or_roll_back(written: str, awaited: list[str], failures: Mapping[str, str]) -> Changes:
    """`written` is the state from before the starts, and `awaited` the models that should have answered."""
    state = read_state(written) if written else State()
    failed = {name for name in awaited if unit_name(name) in failures}
    back = _to_roll_back(state, failed, awaited)
    changes, records = Changes(), dict(state.models)
    for name in sorted(back):
        unit, good = unit_name(name), state.pending[name]
        why = "" if name in failed else ", as it stands in another's way"
        good = good if good and is_safe(good, records[name]) else None
        _restore(changes, unit, records[name], good)
        changes.reload = True
        if good:
            records[name] = good
            changes.summary.append(f"{name} goes back to its last good unit{why}.")
        else:
            del records[name]
            changes.summary.append(f"{name} is taken off again{why}.")
    decided = back | (set(awaited) - failed)
    left = {name: good for name, good in state.pending.items() if name not in decided}
    causes = {**state.rolled_back} | {name: failures.get(unit_name(name), "") for name in back & records.keys()}
    text = write_state(replace(state, models=records, pending=left, rolled_back=causes))
    changes.state = state_change(text, written, text) if written else None
    return changes


def _restore(changes: Changes, unit: str, now: SavedModel, good: SavedModel | None) -> None:
    new, old = {unit: now.unit, **now.proxy_units}, {unit: good.unit, **good.proxy_units} if good else {}
    same_socket = bool(good and good.on_demand and good.proxy_units == now.proxy_units)  # it holds waiting requests
    changes.stop += [unit] if same_socket else new
    changes.files += [unit_file(kept, text) for kept, text in old.items()]
    changes.start += [kept for kept in old if kept == unit or starts_at_boot(kept)]
    enabled, wanted = _enabled(unit, now), _enabled(unit, good) if good else []
    changes.remove += [unit_link(gone) for gone in enabled if gone not in wanted]
    changes.remove += [f"{UNITS}/{gone}" for gone in new if gone not in old]
    changes.links += [{"path": unit_link(k), "unit": f"{UNITS}/{k}"} for k in wanted if k not in enabled]


def _enabled(unit: str, model: SavedModel) -> list[str]:
    return [*([unit] if not model.on_demand else []), *filter(starts_at_boot, model.proxy_units)]


def is_safe(good: SavedModel, wanted: SavedModel) -> bool:
    """A model never comes back open to more than it is now meant to be."""
    before, now = good.info, wanted.info
    if not before or not now or (now.keyed and not before.keyed):
        return False
    if ip_address(before.listen).is_loopback:
        return True
    filtered = now.allow_from is None or (
        before.allow_from is not None and set(before.allow_from) <= set(now.allow_from)
    )
    return filtered and not ip_address(now.listen).is_loopback


def _to_roll_back(state: State, failed: set[str], started: list[str]) -> set[str]:
    """Those that failed, and those that took over their cards or ports in the same change."""
    changed = {
        name: good
        for name, good in state.pending.items()
        if name in started and (not good or _differ(good, state.models[name]))
    }
    unsafe = {name for name, good in changed.items() if good and not is_safe(good, state.models[name])}
    groups = [_with_those_in_the_way(name, changed, state) for name in failed - unsafe if changed.get(name)]
    # A model that answers and cannot go back is not given up for one that has failed.
    return {name for group in groups if not group & (unsafe - failed) for name in group}


def _with_those_in_the_way(first: str, changed: Mapping[str, SavedModel | None], state: State) -> set[str]:
    back = {first}
    while True:
        returning = [good for name in back if (good := changed[name])]
        in_the_way = {name for name in changed if takes_from(state.models[name], changed[name], returning)}
        if in_the_way <= back:
            return back
        back |= in_the_way


def takes_from(now: SavedModel, before: SavedModel | None, others: list[SavedModel]) -> bool:
    """Whether an edit needs their ports or their memory. Two on-demand models can always take turns."""
    had = before.claims if before and (now.on_demand or not before.on_demand) else {}
    grown = {uuid for uuid, claim in now.claims.items() if claim > had.get(uuid, 0)} - {"cpu"}
    return any(
        other.port == now.port or (grown & other.claims.keys() and not (now.on_demand and other.on_demand))
        for other in others
    )
