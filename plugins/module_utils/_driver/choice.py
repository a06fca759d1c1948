"""Which driver a host gets, or why none. It does no I/O of its own."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Callable, Iterator, Mapping, Sequence

from .._gpu.modules import numbers
from .candidates import DISTRIBUTION, SOURCES, DriverCandidate
from .cards import OPEN, PROPRIETARY, PciDevice

_OPEN_BY_DEFAULT_FROM = 560  # as in NVIDIA's own installers
_TRIES = 2  # versions of one branch, source and kind of modules


class DriverError(Exception):
    """It names the cause and the way out."""


@dataclass(frozen=True)
class Requirements:
    branch: int | None = None
    source: str | None = None
    needs: Mapping[str, int] = field(default_factory=dict)  # the least branch, by words for what needs it
    variants: Mapping[str, int] = field(default_factory=dict)  # the least branch of each


@dataclass(frozen=True)
class Hardware:
    cards: Sequence[PciDevice]
    has_nvswitch: bool = False


def check_possible(hardware: Hardware, requirements: Requirements) -> None:
    """What needs no look at the sources."""
    kinds = {card.generation.modules: card for card in hardware.cards}
    if OPEN in kinds and PROPRIETARY in kinds:
        raise DriverError(
            f"No driver runs both {kinds[PROPRIETARY]}, which needs the proprietary modules, and {kinds[OPEN]}, which "
            "needs the open ones. Move one to another host, or pass it to a virtual machine."
        )
    ends = [card for card in hardware.cards if card.generation.last_branch]
    oldest = min(ends, key=lambda card: card.generation.last_branch or 0, default=None)
    if requirements.branch and (why := _objection(requirements.branch, None, hardware, requirements)):
        raise DriverError(f"{why}. Change `llm_driver_branch`, or take it out.")
    if oldest and (why := _objection(oldest.generation.last_branch or 0, None, hardware, requirements)):
        raise DriverError(
            f"No later branch than {oldest.generation.last_branch} runs {oldest}. {why}. Move that card away."
        )


def _objection(branch: int, modules: str | None, hardware: Hardware, requirements: Requirements) -> str | None:
    of_cards = (card.objection(branch, modules) for card in hardware.cards)
    of_engines = (
        f"Branch {branch} is too old for {what}, which needs {least}"
        for what, least in requirements.needs.items()
        if least > branch
    )
    return next(filter(None, [*of_cards, *of_engines]), None)


def choose(
    candidates: Sequence[DriverCandidate],
    installed: DriverCandidate | None,
    hardware: Hardware,
    requirements: Requirements,
    cannot_install: Callable[[DriverCandidate], str | None],
) -> tuple[DriverCandidate, list[str]]:
    """With its reasons. It goes back to an older version than the installed one only if it has to."""
    passed: dict[int, str] = {}
    tries: dict[object, int] = {}
    # The distribution's branches live long, and follow its kernels.
    least = max(requirements.variants.values(), default=math.inf)
    preferred = {one.branch for one in candidates if one.source == DISTRIBUTION and one.branch >= least}
    everything = [*candidates, *filter(None, [installed])]
    for candidate in sorted(everything, key=lambda candidate: _preference(candidate, installed, preferred)):
        kind = candidate.branch, candidate.source, candidate.modules
        if requirements.branch not in (None, candidate.branch) or tries.get(kind, 0) == _TRIES:
            continue
        why = _objection(candidate.branch, candidate.modules, hardware, requirements)
        if not why and hardware.has_nvswitch and not candidate.fabric_manager:
            why = f"The NVSwitch needs a fabric manager, and no source has one for {candidate.version}"
        elif not why and candidate.source:
            tries[kind] = tries.get(kind, 0) + 1
            why = (failure := cannot_install(candidate)) and f"{candidate.version} cannot be installed: {failure}"
        if not why:
            newer = [f"{why}." for branch, why in passed.items() if branch > candidate.branch]
            return candidate, [
                *_reasons(candidate, hardware, requirements, preferred),
                *newer[-2:],
                *_costs(candidate, requirements),
            ]
        if candidate.branch not in passed or " modules do not run " in passed[candidate.branch]:
            passed[candidate.branch] = why
    branches = ", ".join(map(str, sorted({candidate.branch for candidate in candidates}))) or "none"
    if requirements.branch and not passed:
        raise DriverError(
            f"No source has branch {requirements.branch}. They have: {branches}. Change `llm_driver_branch`."
        )
    causes = "".join(f" {why}." for why in list(passed.values())[:4])
    raise DriverError(f"None of the branches that the sources have will do ({branches}).{causes}")


def _preference(
    candidate: DriverCandidate, installed: DriverCandidate | None, preferred: set[int]
) -> tuple[object, ...]:
    usual = installed.modules if installed else OPEN if candidate.branch >= _OPEN_BY_DEFAULT_FROM else PROPRIETARY
    is_older = bool(installed and numbers(candidate.version) < numbers(installed.version))
    source = SOURCES.index(candidate.source) if candidate.source else len(SOURCES)
    return (
        bool(installed and candidate.branch < installed.branch),
        candidate.branch not in preferred,
        -candidate.branch,
        is_older,
        candidate.modules != usual,
        source,
        [-number for number in numbers(candidate.version)],
    )


def _reasons(
    candidate: DriverCandidate, hardware: Hardware, requirements: Requirements, preferred: set[int]
) -> Iterator[str]:
    newest = "the distribution's newest" if candidate.branch in preferred else "the newest to be had"
    why = "as asked" if requirements.branch else f"{newest} that runs all cards and engines"
    yield f"Branch {candidate.branch}, {why}."
    needing = next((card for card in hardware.cards if card.generation.modules), None)
    yield f"The {candidate.modules} modules, " + (
        f"which {needing} needs." if needing else "though the cards take either kind."
    )
    if candidate.is_prebuilt:
        yield "They come prebuilt and signed with each kernel, so only the branch is pinned."
    if hardware.has_nvswitch:
        yield "The fabric manager of the same version, for the NVSwitch."


def _costs(candidate: DriverCandidate, requirements: Requirements) -> Iterator[str]:
    if lost := {name: least for name, least in requirements.variants.items() if least > candidate.branch}:
        named = ", ".join(f"{name} (from {least})" for name, least in lost.items())
        yield f"It cannot run these engine variants: {named}."
