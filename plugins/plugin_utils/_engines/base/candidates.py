"""The settings that an engine proposes to `tune`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Edit:
    """Of a model's entry."""

    keys: Mapping[str, object] = field(default_factory=dict)
    flags: Mapping[str, object] = field(default_factory=dict)  # in `args`, by their long names. None takes one out

    def __str__(self) -> str:
        given = {**self.keys, **{name.removeprefix("--"): value for name, value in self.flags.items()}}
        return ", ".join(f"{name} {value}" for name, value in given.items() if value is not None)


@dataclass(frozen=True, eq=False)
class Parameter:
    """Its edits exclude each other. Each series is tried in its order, for as long as that gains."""

    series: Sequence[Sequence[Edit]]
    changes_answers: bool = False


def flag_edits(name: str, values: Sequence[object], *dropped: str) -> list[Edit]:
    return [Edit(flags={name: value, **dict.fromkeys(dropped)}) for value in values]


def slot_edits(flag: str, slots: int) -> Parameter:
    """Only for a batch: elsewhere they decide how many people are served, which one client cannot weigh."""
    counts = ([slots * 2, slots * 4], [slots // 2] if slots > 1 else [])
    return Parameter([[Edit({"concurrency": count}, {flag: None}) for count in series] for series in counts])
