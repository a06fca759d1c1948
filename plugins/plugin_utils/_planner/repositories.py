"""What one run has learnt about models on the hub, so that nothing is asked twice."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from ...module_utils._contract.survey import ModelFacts
from ...module_utils._models.source import ModelError
from .._types.spec import HubId

Described = tuple[str, ModelFacts]  # a commit, and what its files hold
T = TypeVar("T")


class AskHub(Protocol):
    """The hub, or a bundle in its place."""

    def describe(self, model: HubId, revision: str) -> Described: ...

    def quantizations(self, repo: str, revision: str) -> dict[str, int]: ...


def label(model: HubId, revision: str) -> str:
    return f"{model}@{revision}"


class Repositories:
    def __init__(self, hub: AskHub, known: Mapping[str, Described] | None = None) -> None:
        self._hub, self.known = hub, dict(known or {})
        self._listings: dict[str, dict[str, int]] = {}
        self._failures: dict[str, ModelError] = {}

    def describe(self, model: HubId, revision: str) -> Described:
        return self._once(self.known, label(model, revision), lambda: self._hub.describe(model, revision))

    def quantizations(self, repo: str, revision: str) -> dict[str, int]:
        return self._once(self._listings, f"{repo} {revision}", lambda: self._hub.quantizations(repo, revision))

    def _once(self, answers: dict[str, T], key: str, ask: Callable[[], T]) -> T:
        if key not in answers and key not in self._failures:
            try:
                answers[key] = ask()
            except ModelError as failure:
                self._failures[key] = failure
        if key not in answers:
            raise self._failures[key]
        return answers[key]
