"""What the survey has to look at for this inventory."""

from __future__ import annotations

import hashlib

from ...module_utils._contract.paths import KEY_VARIABLE, unit_name
from ...module_utils._contract.survey import ANY_UNIT, SurveyRequest
from ...module_utils._system.escaping import environment_line
from .._changes.difference import needed_folders
from .._config.settings import Settings
from .._types.spec import AUTO, HubId
from .._types.variant import OwnBinary
from .locate import paths_in_args, sources_of, store_folder, templates_in_args


def survey_request(settings: Settings) -> SurveyRequest:
    specs = settings.possible_models
    sources = [source for spec in specs for source in sources_of(spec)]
    hub_ids = [source for source in sources if isinstance(source, HubId)]
    open_ids = {model for model in hub_ids if model.quantization == AUTO}
    return {
        "prefix": settings.prefix,
        "weights_dir": settings.weights_dir,
        "user": settings.user,
        "accounts": [settings.user, settings.places.build_account, settings.places.agent_account],
        "groups": list(settings.lending.groups) if settings.lending else [],
        "what_if": bool(settings.assumed),
        "addresses": any(spec.spans for spec in specs),
        "metrics_dir": settings.metrics_dir,
        "power": bool(settings.power_limits),
        "folders": [folder["path"] for folder in needed_folders(settings)],
        "programs": [variant.source.path for variant in settings.engines if isinstance(variant.source, OwnBinary)],
        "paths": sorted({source for source in sources if isinstance(source, str)}),
        "named": sorted({path for spec in specs for path in paths_in_args(spec)}),
        "templates": sorted({path for spec in specs for path in templates_in_args(spec)}),
        "stores": {store_folder(settings, model): model.quantization for model in hub_ids if model not in open_ids},
        "open_stores": sorted({store_folder(settings, model).removesuffix(AUTO) for model in open_ids}),
    }


def key_file(key: str) -> str:
    return environment_line(KEY_VARIABLE, key)


def key_digests(settings: Settings) -> dict[str, str]:
    keys = {spec.unit: settings.key_of(spec.name) for spec in settings.models}
    if settings.lab_models:  # whichever of them it runs, those that are leaving too
        keys = {ANY_UNIT: settings.api_key} | {unit_name(name): key for name, key in settings.api_keys.items()} | keys
    return {unit: hashlib.sha256(key_file(key).encode()).hexdigest() for unit, key in keys.items() if key}
