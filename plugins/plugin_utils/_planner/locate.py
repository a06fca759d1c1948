"""Find each spec's model: at its path, in the host's store, or else on the hub."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from ...module_utils._contract.state import SavedModel, State
from ...module_utils._contract.survey import ModelFacts, Survey
from ...module_utils._models.source import ModelError
from .._config.settings import Settings
from .._core.model import Model, read_model
from .._core.problems import Refusal
from .._core.spec import HubId, ModelSpec, folder_name
from .._engines import ARCHITECTURES

AskHub = Callable[[HubId, str], tuple[str, ModelFacts]]


def store_folder(settings: Settings, model: HubId) -> str:
    """It holds a folder for each commit."""
    return f"{settings.weights_dir}/hub/{folder_name(str(model))}"


def revision_label(spec: ModelSpec) -> str | None:
    return f"{spec.model.repo}@{spec.revision}" if isinstance(spec.model, HubId) else None


def paths_in_args(spec: ModelSpec) -> list[str]:
    """Whatever looks like a path on the host: a whole value, or one in a list, after `name=`, or in JSON."""
    values = [value for flag in spec.args if isinstance(flag.values, tuple) for value in flag.values]
    found = []
    for value in [*values, *(value for _, value in spec.env)]:
        if value.startswith(("{", "[")):
            found += re.findall(r'"(/[^"\\]+)"', value)
        else:
            found += [value, *re.split(r"[,=:]", value)]
    return sorted({path for path in found if path.startswith("/") and path.isprintable() and len(path) < 1024})


def locate_models(settings: Settings, survey: Survey, state: State, ask_hub: AskHub) -> dict[str, Model | Refusal]:
    ask_once = cache(ask_hub)
    located: dict[str, Model | Refusal] = {}
    for spec in settings.present_models:
        saved = SavedModel() if spec.name in settings.refresh else state.models.get(spec.name, SavedModel())
        try:
            if isinstance(spec.model, HubId):
                commit = saved.commit if saved.revision == revision_label(spec) else None
                model = _from_hub(settings, survey, spec.model, commit or spec.revision, ask_once)
            elif "error" in (found := survey["paths"][spec.model]):
                raise ModelError(found["error"])
            else:
                model = read_model(found, ARCHITECTURES)
            named = {path: survey["named"][path] for path in paths_in_args(spec) if path in survey["named"]}
            located[spec.name] = replace(model, companions=named)
        except ModelError as failure:
            located[spec.name] = Refusal("weights", str(failure))
    return located


def _from_hub(settings: Settings, survey: Survey, model: HubId, revision: str, ask: AskHub) -> Model:
    folder = store_folder(settings, model)
    stored = survey["stored"][folder]
    commit, found = (revision, stored[revision]) if revision in stored else ask(model, revision)
    if commit in stored:
        return read_model(stored[commit], ARCHITECTURES, commit=commit)
    missing = max(sum(found["files"].values()) - survey["partial"][folder].get(commit, 0), 0)
    return read_model({**found, "folder": f"{folder}/{commit}"}, ARCHITECTURES, commit=commit, to_fetch=missing)
