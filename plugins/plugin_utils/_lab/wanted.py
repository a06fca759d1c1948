"""The lab's models, gathered from the lists that its hosts see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from .._config.lab_models import LabEntry
from .._config.settings import Settings
from .._planner.quantizations import with_quantization
from .._planner.repositories import Described
from .._types.problems import BadInput, Problem, error, listed, some
from .._types.spec import HubId, ModelSpec

MatchHosts = Callable[[str], Collection[str]]  # for a pattern; it raises BadInput


@dataclass(frozen=True, eq=False)
class Wanted:
    name: str
    replicas: int
    specs: Mapping[str, ModelSpec]  # by each host that may run it, as that host's variables give it
    described: Mapping[str, Described] = field(default_factory=dict)  # in place of the hub's answers
    among: str = "all"

    @property
    def spec(self) -> ModelSpec:
        return next(iter(self.specs.values()))

    def quantized(self, like: ModelSpec) -> Wanted:
        assert isinstance(like.model, HubId)
        tag, why = like.model.quantization or "", like.chosen or ""
        chosen = cache(lambda spec: with_quantization(spec, tag, why) if spec.is_auto else spec)
        return replace(self, specs={host: chosen(spec) for host, spec in self.specs.items()})


def gather(hosts: Mapping[str, Settings], match: MatchHosts) -> tuple[list[Wanted], list[Problem]]:
    """In the order of their names. Entries of one name are one model, whichever lists they are in."""
    entries: dict[str, dict[str, LabEntry]] = defaultdict(dict)
    for host, settings in sorted(hosts.items()):
        for name, entry in settings.lab_models.entries.items() if settings.lab_models else ():
            entries[name][host] = entry
    own = {host: {spec.unit for spec in settings.models} for host, settings in hosts.items()}
    wanted, problems, match = [], list(dict.fromkeys(_mistakes(hosts))), cache(match)
    for name, by_host in sorted(entries.items()):
        try:
            wanted.append(_wanted(name, by_host, own, match))
        except BadInput as mistake:
            problems.append(error(name, "input", mistake.message))
    return wanted, problems


def _mistakes(hosts: Mapping[str, Settings]) -> Iterator[Problem]:
    for lab in dict.fromkeys(filter(None, (hosts[name].lab_models for name in sorted(hosts)))):
        yield from lab.problems
        for spec in lab.spanning:
            if strangers := [host for host in spec.hosts if host not in hosts]:
                fix = "Correct `hosts`, or give them the variable."
                yield error(spec.name, "input", f"`llm_lab_models` is not seen by {listed(strangers)}. {fix}")


def _wanted(name: str, entries: Mapping[str, LabEntry], own: Mapping[str, set[str]], match: MatchHosts) -> Wanted:
    counts = {entry.replicas: host for host, entry in entries.items()}
    if len(counts) > 1:
        values = listed(f"{count} on {host}" for count, host in sorted(counts.items()))
        raise BadInput(f"`replicas` is {values}. Entries of one name are one model: make them agree, or rename one.")
    first = next(iter(entries.values()))
    among = {host: entry.spec for host, entry in entries.items() if host in match(entry.among)}
    if not among:
        raise BadInput(f"`among: {first.among}` matches none of the hosts that see it: {some(entries)}. Correct it.")
    unit = first.spec.unit
    specs = {host: spec for host, spec in among.items() if unit not in own[host]}
    if len(specs) < first.replicas:
        taken = (
            f" The name is taken in the `llm_models` of {some(among.keys() - specs.keys())}." if specs != among else ""
        )
        raise BadInput(
            f"`replicas` is {first.replicas}, each needs a host of its own, and {len(specs)} may run it: {some(specs)}."
            f"{taken} Lower `replicas`, or add a host."
        )
    return Wanted(name, first.replicas, specs, among=first.among)
