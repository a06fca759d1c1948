"""The hosts that see `llm_lab_models`, read from their variables and surveys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ...module_utils._contract.survey import Survey
from .._config.lab_models import LabModels, parse_lab_models
from .._config.settings import Settings
from .._planner.repositories import AskHub, Repositories
from .._planner.steps import OpenBundle, Surveyed, check_settings, read_surveyed
from .._planner.undefined import check_lists
from .._types.problems import Refusal

SILENT = "does not answer"
OUTSIDE = "is outside this run"
UNREADABLE = "has an error of its own"


class Report(NamedTuple):
    variables: Mapping[str, Any] | None  # None if they cannot be templated
    survey: Survey | None
    absence: str | None  # why this run cannot change the host


@dataclass(frozen=True)
class Participant:
    settings: Settings  # without `lab_models`, if its list cannot be read
    surveyed: Surveyed | None
    absence: str | None


class Reader:
    """What many hosts have in common is read once."""

    def __init__(
        self,
        hub: Callable[[Settings], AskHub],
        open_bundle: Callable[[str], OpenBundle],
        runtime_digest: str,
        *,
        applying: bool,
        has_gateway: bool,
    ) -> None:
        self._hub, self._open_bundle, self._runtime_digest = hub, cache(open_bundle), runtime_digest
        self._applying, self._has_gateway = applying, has_gateway
        self._lists: list[tuple[object, LabModels]] = []
        self._repositories: dict[object, Repositories] = {}

    def read(self, name: str, report: Report) -> Participant:
        if report.variables is None:
            return Participant(Settings(), None, UNREADABLE)
        settings, _, usable = check_settings(
            name, report.variables, applying=self._applying, has_gateway=self._has_gateway, parse_lab=self._list
        )
        if not (usable and report.survey):
            return Participant(settings, None, report.absence if usable else UNREADABLE)
        sources = self._repositories_of, self._open_bundle, self._runtime_digest
        try:
            surveyed = read_surveyed(name, settings, report.survey, *sources, applying=self._applying)
        except Refusal:
            return Participant(settings, None, UNREADABLE)
        lacks_a_list = any(check_lists(report.variables, settings, surveyed.host.state))
        return Participant(settings, surveyed, report.absence or (UNREADABLE if lacks_a_list else None))

    def _list(self, value: object, *, has_gateway: bool) -> LabModels:
        if not (found := next((models for typed, models in self._lists if typed == value), None)):
            self._lists.append((value, found := parse_lab_models(value, has_gateway=has_gateway)))
        return found

    def _repositories_of(self, settings: Settings) -> Repositories:
        key = settings.mirrors.get("hub"), settings.hf_token
        return self._repositories.setdefault(key, Repositories(self._hub(settings)))
