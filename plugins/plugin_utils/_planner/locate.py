"""Find each spec's model: at its path, in the host's store, or else on the hub."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ...module_utils._contract.state import SavedModel, State
from ...module_utils._contract.survey import Survey
from ...module_utils._models.source import ModelError
from .._config.settings import Settings
from .._engines import ENGINES
from .._model.model import Model, read_model, unread_model
from .._types.problems import BadInput, Refusal
from .._types.spec import AUTO, HubId, ModelSpec, folder_name, hub_id
from .repositories import Described, Repositories, label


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


def templates_in_args(spec: ModelSpec) -> list[str]:
    flags = [flag for flag in spec.args if re.search(r"chat.template(.file)?$", flag.name)]
    return paths_in_args(replace(spec, args=tuple(flags), env=()))


def companions_named(spec: ModelSpec) -> list[str]:
    """By its keys, and by its flags as any engine would read them: the engine is chosen later."""
    found = [*dict(spec.adapters).values(), *filter(None, [spec.draft])]
    for engine in [engine for engine in ENGINES.values() if spec.args and spec.engine in (None, engine.name)]:
        with contextlib.suppress(BadInput):
            found += engine.companions_in(engine.flags.read(spec.args))
    return sorted({text for text in found if text.isprintable() and len(text) < 1024})


def sources_of(spec: ModelSpec) -> list[str | HubId]:
    """All weights that the survey has to look for."""
    named = (text if text.startswith("/") else hub_id(text) for text in companions_named(spec))
    return [spec.model, *filter(None, named)]


def locate_models(specs: Iterable[ModelSpec], state: State, locator: Locator) -> dict[str, Model | Refusal]:
    settings, survey = locator.settings, locator.survey
    located: dict[str, Model | Refusal] = {}
    for spec in specs:
        saved = SavedModel() if spec.name in settings.refresh else state.models.get(spec.name, SavedModel())
        commit = saved.commit if saved.revision == revision_label(spec) else None
        model = locator.find(spec.model, commit or spec.revision)
        if isinstance(model, Model) and model.adapter_width is not None:
            fix = "Name its base model there, and put the adapter under `adapters`."
            model = Refusal("weights", f"{spec.model}, in `model`, is a LoRA adapter. {fix}")
        if isinstance(model, Model):
            named = {path: survey["named"][path] for path in paths_in_args(spec) if path in survey["named"]}
            others = {text: locator.companion(text, saved, named) for text in companions_named(spec)}
            model = replace(model, named_paths=named, companions=others)
            model = replace(model, named_templates=survey["templates"], named_projectors=survey["projectors"])
        located[spec.name] = model
    return located


@dataclass(frozen=True)
class Locator:
    settings: Settings
    survey: Survey
    repositories: Repositories
    guesses: Mapping[str, Described]  # by label, for quantizations whose headers have not been read

    def find(self, source: str | HubId, revision: str) -> Model | Refusal:
        try:
            if isinstance(source, HubId) and source.quantization == AUTO:  # none could be chosen
                self.repositories.quantizations(source.repo, revision)
                fix = "Name a repository of GGUF files, or take `:auto` off."
                return Refusal("weights", f"{source.repo} has no GGUF whose name tells its quantization. {fix}")
            if isinstance(source, HubId):
                return self._from_hub(source, revision)
        except ModelError as failure:
            return Refusal("weights", str(failure))
        found = self.survey["paths"][source]
        return Refusal("weights", found["error"]) if "error" in found else read_model(found)

    def companion(self, text: str, saved: SavedModel, named: Mapping[str, int]) -> Model | Refusal:
        if not (source := text if text.startswith("/") else hub_id(text)):
            return Refusal("weights", "Give its whole path on the host, or org/repo.")
        found = self.find(source, saved.companion_commits.get(text, "main"))
        if isinstance(found, Model):
            return found
        if text in named:  # the engine may read a format that we do not
            return replace(unread_model(text, named[text]), warnings=[f"{text} is not checked. {found.message}"])
        return Refusal(found.check, found.message.replace("Correct `model`", "Correct it"))

    def _from_hub(self, model: HubId, revision: str) -> Model:
        folder = store_folder(self.settings, model)
        stored, guess = self.survey["stored"].get(folder, {}), self.guesses.get(label(model, revision))
        commit, found = (
            (revision, stored[revision]) if revision in stored else guess or self.repositories.describe(model, revision)
        )
        if commit in stored:
            return read_model(stored[commit], commit=commit)
        missing = max(sum(found["files"].values()) - self.survey["partial"].get(folder, {}).get(commit, 0), 0)
        return read_model({**found, "folder": f"{folder}/{commit}"}, commit=commit, to_fetch=missing)
