"""When someone is told of a fault, and of its end. Nothing here does I/O, and the time is handed in."""

from __future__ import annotations

from typing import Collection, Iterator, Mapping, NamedTuple

from msgspec import Struct

from .._relay import limits
from .._relay.messages import HostReport
from .replicas import Replicas

_HOST, _WELL = "the host", ("ready", "asleep", "stopped", "lent")
_RELAPSE_SECONDS = 1800


class Conditions(NamedTuple):
    faults: Mapping[str, str | None]  # by thing, and None for one that is well
    unclear: Collection[str] = ()  # neither well nor faulty, as a model that a run restarts
    is_whole: bool = True  # so a thing that is in neither has been removed


class Trouble(Struct):
    calm: float  # how long the thing must be well to count as back
    since: float | None = None  # None once it is over
    well_since: float | None = None
    is_told: bool = False

    def goes_on(self, now: float) -> bool:
        """Whether it is time to tell. After a relapse, it must stay well for twice as long as it just has."""
        if self.since is None and self.well_since is not None:
            self.calm = max(self.calm, 2 * (now - self.well_since))
        self.since, self.well_since = now if self.since is None else self.since, None
        was_told, self.is_told = self.is_told, self.is_told or now - self.since >= limits.GRACE_SECONDS
        return self.is_told and not was_told

    def has_passed(self, now: float) -> bool:
        """Likewise."""
        self.well_since = now if self.well_since is None else self.well_since
        if now - self.well_since < self.calm:
            return False
        was_told, self.since, self.is_told = self.is_told, None, False
        return was_told


Troubles = dict[str, dict[str, Trouble]]  # by host and thing


def review(troubles: Troubles, hosts: Mapping[str, Conditions], now: float) -> Iterator[str]:
    """Brings the troubles up to date, and gives the lines to send."""
    for host in sorted({*hosts, *troubles}):
        found, known = hosts.get(host, Conditions({})), troubles.setdefault(host, {})
        for thing in dict.fromkeys([*filter(found.faults.get, found.faults), *known]):
            trouble = known.setdefault(thing, Trouble(limits.GRACE_SECONDS))
            title = f"{thing} {host}" if thing == _HOST else f"{thing} on {host}" if host else thing
            if fault := found.faults.get(thing):
                if trouble.goes_on(now):
                    yield f"Down: {title}. {fault}"
            elif thing in found.unclear or not (thing in found.faults or found.is_whole):
                trouble.well_since = trouble.well_since if trouble.since is None else None
            elif trouble.has_passed(now):
                yield f"{'Back' if thing in found.faults else 'Removed'}: {title}."
            elif trouble.since is None and now - (trouble.well_since or 0) > _RELAPSE_SECONDS:
                del known[thing]
        if not known:
            del troubles[host]


def survey(
    replicas: Replicas, faults: Mapping[str, str | None], reports: Mapping[str, HostReport]
) -> Iterator[tuple[str, Conditions]]:
    """By host, as are `faults` and `reports`. A host that is silent hides all that is on it."""
    for name, host in replicas.hosts.items():
        if not host.is_up:
            is_told = faults.get(name) and not any(map(replicas.is_expected, replicas.by_host[name]))
            yield name, Conditions({_HOST: faults[name]} if is_told else {}, is_whole=False)
            continue
        own = reports[name].conditions if name in reports else {}
        found, unclear = {_HOST: None, **{f"the {thing}": fault for thing, fault in own.items()}}, []
        for report in (one.report for one in replicas.by_host[name]):
            thing = f"the model {report.name}"
            if report.is_faulty and not report.is_changing:
                found[thing] = report.why or f"It is {report.state}."
            elif report.state in _WELL:
                found[thing] = None
            else:
                unclear.append(thing)
        yield name, Conditions(found, unclear, is_whole=bool(own) and not own.get("driver"))
