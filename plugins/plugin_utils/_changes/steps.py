"""A host's changes to its units, in two steps where one would take down all of its replicas of a name."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...module_utils._contract.paths import proxy_name, socket_name, unit_name
from ...module_utils._contract.state import SavedModel
from ...module_utils._contract.work import StepWork, UnitWork
from .._types.host import Host
from .difference import Changes
from .rollback import takes_from

Models = Mapping[str, SavedModel]


def unit_work(changes: Changes, is_meant: Callable[[str], bool] = lambda _: True) -> UnitWork:
    """`is_meant` is asked about each unit and each path."""
    stop = list(filter(is_meant, changes.stop))
    close = [unit for unit in stop if unit.startswith("llm-") and unit.endswith(".socket")]
    return {
        "stops": list(filter(None, [close, [unit for unit in stop if unit not in close]])),
        "remove": list(filter(is_meant, changes.remove)),
        "files": [file for file in changes.files if is_meant(file["path"])],
        "keys": [key for key in changes.keys if is_meant(key["path"])],
        "links": [link for link in changes.links if is_meant(link["path"])],
        "reload": changes.reload,
        "start": list(filter(is_meant, changes.start)),
        "queue": list(filter(is_meant, changes.queue)),
    }


def steps_of(changes: Changes, awaited: list[str], planned: Models, host: Host | None) -> list[StepWork]:
    running, going, coming = _movements(changes, planned, host)
    later = _to_put_off(running, going, coming)
    stems = {stem for name in later for stem in _stems(name)}

    def step(*, is_later: bool) -> StepWork:
        ups = {name: model for name, model in coming.items() if (name in later) == is_later}
        downs = {name: model for name, model in going.items() if (name in later) == is_later}
        return {
            **unit_work(changes, lambda path: bool(stems & {*path.split("/")}) == is_later),
            "awaited": [name for name in awaited if (name in later) == is_later],
            "replicas": {
                "down": sorted({name for model in downs.values() for name in _names(model)}),
                "up": {unit_name(name): _names(model) for name, model in ups.items()},
                "spans": any(model.info and model.info.nodes for model in ups.values()),
            },
        }

    return [step(is_later=False), *([step(is_later=True)] if later else [])]


def interrupted_names(changes: Changes, planned: Models, host: Host) -> list[str]:
    running, going, coming = _movements(changes, planned, host)
    later = _to_put_off(running, going, coming)
    staying = {name for one, model in running.items() if one not in going or one in later for name in _names(model)}
    return sorted({name for one in going.keys() & coming for name in _names(going[one])} - staying)


def _movements(changes: Changes, planned: Models, host: Host | None) -> tuple[Models, Models, Models]:
    """The models that run, those of them that go down, and those that start."""
    running = {name: model for name, model in host.deployed.items() if host.serves(name)} if host else {}
    going = {name: model for name, model in running.items() if unit_name(name) in (*changes.stop, *changes.start)}
    return running, going, {name: model for name, model in planned.items() if unit_name(name) in changes.start}


def _names(model: SavedModel) -> list[str]:
    return model.info.names if model.info and model.info.url else []


def _stems(model: str) -> list[str]:
    """The names of its units and of its folders."""
    unit = unit_name(model)
    return [
        unit,
        socket_name(unit),
        unit.removesuffix(".service"),
        *(f"{proxy_name(unit)}.{k}" for k in ("service", "socket")),
    ]


def _to_put_off(running: Models, going: Models, coming: Models) -> set[str]:
    """For each name whose replicas all go down, one that goes only after another has come up."""
    later: set[str] = set()
    for name in sorted({name for model in going.values() for name in _names(model)}):
        replicas = [one for one, model in running.items() if name in _names(model)]
        if any(one not in going or one in later for one in replicas):
            continue
        for one in sorted(replicas, key=lambda one: (one not in coming, one), reverse=True):
            first = {other: model for other, model in coming.items() if other not in (one, *later)}
            is_in_the_way = any(takes_from(model, running.get(other), [going[one]]) for other, model in first.items())
            if not is_in_the_way and any(name in _names(model) for model in first.values()):
                later.add(one)
                break
    return later
