"""`org/repo:auto`: the most exact GGUF that fits.

All files of a repository have one shape. So one header and the files' sizes tell which fits, and only that one's header
is read to be sure.
"""

from __future__ import annotations

import bisect
import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...module_utils._contract.state import SavedModel
from ...module_utils._models.source import ModelError
from .._types.problems import gib
from .._types.spec import HubId, ModelSpec
from .locate import revision_label
from .repositories import Described, Repositories, label

# What a choice costs the models, as amounts of which none may grow. None if one of these models does not fit.
Cost = Callable[[Sequence[ModelSpec], Mapping[str, Described]], Sequence[int] | None]
_HOPE = 0.95  # a guess errs on the small side, so that no file that fits is passed over
_NO_MORE_EXACT = {"BF16": ("F16", "FP16"), "F32": ("F16", "FP16", "BF16"), "FP32": ("F16", "FP16", "BF16")}
_REPACKED = re.compile(r"Q4_0_\d_\d")  # for ARM, and no longer loaded


def with_quantization(spec: ModelSpec, quantization: str, why: str) -> ModelSpec:
    assert isinstance(spec.model, HubId)
    return replace(spec, model=HubId(spec.model.repo, quantization), chosen=why)


def as_chosen_before(spec: ModelSpec, saved: SavedModel | None) -> ModelSpec:
    if not (spec.is_auto and saved and saved.quantization and saved.revision == revision_label(spec)):
        return spec
    why = f"{saved.quantization}, as chosen before; `-e llm_refresh={spec.name}` chooses anew"
    return with_quantization(spec, saved.quantization, why)


def choose_quantizations(specs: Sequence[ModelSpec], repositories: Repositories, cost: Cost) -> list[ModelSpec]:
    """Those whose repository cannot be read stay as they are, and are refused when they are located."""
    ladders = []
    for spec in specs:
        with contextlib.suppress(ModelError):
            ladders.append(_Ladder(spec, repositories))
    while ladders:
        steps = _highest(ladders, cost)
        were_read = [ladder.confirm(step) for ladder, step in zip(ladders, steps, strict=True)]
        if all(were_read):
            chosen = {ladder.name: ladder.chosen(step) for ladder, step in zip(ladders, steps, strict=True)}
            return [chosen.get(spec.name, spec) for spec in specs]
    return list(specs)


class _Ladder:
    """One model's quantizations, the least exact first."""

    def __init__(self, spec: ModelSpec, repositories: Repositories) -> None:
        assert isinstance(spec.model, HubId)
        self.name, self._spec, self._repo, self._repositories = spec.name, spec, spec.model.repo, repositories
        self._sizes = sizes = repositories.quantizations(self._repo, spec.revision)
        useful = [tag for tag in sizes if not sizes.keys() & _NO_MORE_EXACT.get(tag, ()) and not _REPACKED.match(tag)]
        self.tags = sorted(useful, key=lambda tag: (sizes[tag], tag))
        if not self.tags:
            raise ModelError(self._repo)
        self._read = {self.tags[-1]: self._describe(self.tags[-1])}

    def _describe(self, tag: str) -> Described:
        return self._repositories.describe(HubId(self._repo, tag), self._spec.revision)

    def spec_at(self, step: int) -> ModelSpec:
        tag = self.tags[step]
        return with_quantization(self._spec, tag, "read" if tag in self._read else "guessed")

    def guess_at(self, step: int) -> dict[str, Described]:
        tag, known = self.tags[step], self.tags[-1]
        if tag in self._read:
            return {}
        (commit, facts), scale = self._read[known], _HOPE * self._sizes[tag] / self._sizes[known]
        parts = {
            part: sizes if part == "vision" else [int(size * scale) for size in sizes]
            for part, sizes in facts["parts"].items()
        }
        files, tensors = (
            {name: int(size * scale) for name, size in one.items()} for one in (facts["files"], facts["tensors"])
        )
        guess: Described = commit, {**facts, "parts": parts, "files": files, "tensors": tensors}
        return {label(HubId(self._repo, tag), self._spec.revision): guess}

    def step_with(self, bits: int) -> int:
        return max((step for step, tag in enumerate(self.tags) if bits_of(tag) <= bits), default=0)

    def confirm(self, step: int) -> bool:
        """False if it was a guess, which it no longer is."""
        if (tag := self.tags[step]) in self._read:
            return True
        try:
            self._read[tag] = self._describe(tag)
        except ModelError:
            self.tags.remove(tag)
        return False

    def chosen(self, step: int) -> ModelSpec:
        tag, *better = self.tags[step:]
        why = f"{tag} ({gib(self._sizes[tag])}), the most exact GGUF of {self._repo}"
        if better:
            why += f" that fits; {better[0]} ({gib(self._sizes[better[0]])}) would not leave enough room"
        return with_quantization(self._spec, tag, why)


def bits_of(tag: str) -> int:
    return int(re.findall(r"\d+", tag)[0])


def _highest(ladders: Sequence[_Ladder], cost: Cost) -> list[int]:
    """First all rise to the same number of bits, and then each as far as it still can."""

    def cost_at(steps: Sequence[int]) -> Sequence[int] | None:
        pairs = list(zip(ladders, steps, strict=True))
        guesses = {key: guess for ladder, step in pairs for key, guess in ladder.guess_at(step).items()}
        return cost([ladder.spec_at(step) for ladder, step in pairs], guesses)

    best = [0] * len(ladders)
    if (least := cost_at(best)) is None:
        return best

    def last_that_fits(options: Sequence[list[int]]) -> list[int]:
        def is_too_much(steps: list[int]) -> bool:
            return (found := cost_at(steps)) is None or any(a > b for a, b in zip(found, least, strict=True))

        return [best, *options][bisect.bisect_left(options, True, key=is_too_much)]

    levels = sorted({bits_of(tag) for ladder in ladders for tag in ladder.tags})
    best = last_that_fits([[ladder.step_with(bits) for ladder in ladders] for bits in levels])
    for position, ladder in enumerate(ladders):
        higher = range(best[position] + 1, len(ladder.tags))
        best = last_that_fits([[*best[:position], step, *best[position + 1 :]] for step in higher])
    return best
