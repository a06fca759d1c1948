"""Find each wish's model: at its path, in the host's store, or else on the hub."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ...module_utils._models.source import ModelError
from .._hosts.held import Held, State
from .._problems import Refusal
from .._wishes.settings import Settings
from .._wishes.wish import HubId, Wish
from .model import Model, read_model

AskHub = Callable[[HubId, str], tuple[str, dict[str, Any]]]


def folder_name(model: str) -> str:
    return model.replace("/", "--").replace(":", "@")


def store_folder(settings: Settings, model: HubId) -> str:
    """It holds a folder for each commit."""
    return f"{settings.weights_dir}/hub/{folder_name(str(model))}"


def revision_label(wish: Wish) -> str | None:
    return f"{wish.model.repo}@{wish.revision}" if isinstance(wish.model, HubId) else None


def paths_in_args(wish: Wish) -> list[str]:
    """Whatever looks like a path on the host: a whole value, or one in a list, after `name=`, or in JSON."""
    values = [value for flag in wish.args if isinstance(flag.values, tuple) for value in flag.values]
    found = []
    for value in [*values, *(value for _, value in wish.env)]:
        if value.startswith(("{", "[")):
            found += re.findall(r'"(/[^"\\]+)"', value)
        else:
            found += [value, *re.split(r"[,=:]", value)]
    return sorted({path for path in found if path.startswith("/") and path.isprintable() and len(path) < 1024})


def locate_models(
    settings: Settings, survey: Mapping[str, Any], state: State, ask_hub: AskHub
) -> dict[str, Model | Refusal]:
    ask_once = cache(ask_hub)
    located: dict[str, Model | Refusal] = {}
    for wish in settings.present_models:
        held = Held() if wish.name in settings.refresh else state.models.get(wish.name, Held())
        try:
            if isinstance(wish.model, HubId):
                commit = held.commit if held.revision == revision_label(wish) else None
                model = _from_hub(settings, survey, wish.model, commit or wish.revision, ask_once)
            elif "error" in (found := survey["paths"][wish.model]):
                raise ModelError(found["error"])
            else:
                model = read_model(found)
            named = {path: survey["named"][path] for path in paths_in_args(wish) if path in survey["named"]}
            located[wish.name] = replace(model, companions=named)
        except ModelError as failure:
            located[wish.name] = Refusal("weights", str(failure))
    return located


def _from_hub(settings: Settings, survey: Mapping[str, Any], model: HubId, revision: str, ask: AskHub) -> Model:
    folder = store_folder(settings, model)
    stored = survey["stored"][folder]
    commit, found = (revision, {}) if revision in stored else ask(model, revision)
    if commit in stored:
        return read_model(stored[commit], commit=commit)
    missing = max(sum(found["files"].values()) - survey["partial"][folder].get(commit, 0), 0)
    return read_model({**found, "folder": f"{folder}/{commit}"}, commit=commit, to_fetch=missing)
