"""What the survey has to look at for this inventory."""

from __future__ import annotations

import hashlib

from ...module_utils._contract.paths import KEY_VARIABLE
from ...module_utils._contract.survey import SurveyRequest
from ...module_utils._escaping import environment_line
from .._changes.difference import needed_folders
from .._config.settings import Settings
from .._core.spec import HubId
from .._core.variant import OwnBinary
from .locate import paths_in_args, sources_of, store_folder


def survey_request(settings: Settings) -> SurveyRequest:
    specs = settings.present_models
    sources = [source for spec in specs for source in sources_of(spec)]
    hub_ids = [source for source in sources if isinstance(source, HubId)]
    return {
        "prefix": settings.prefix,
        "weights_dir": settings.weights_dir,
        "user": settings.user,
        "accounts": [settings.user, settings.places.build_account],
        "what_if": settings.assume_gpus is not None,
        "addresses": any(spec.spans for spec in specs),
        "metrics_dir": settings.metrics_dir,
        "power": bool(settings.power_limits),
        "folders": [folder["path"] for folder in needed_folders(settings)],
        "programs": [variant.source.path for variant in settings.engines if isinstance(variant.source, OwnBinary)],
        "paths": sorted({source for source in sources if isinstance(source, str)}),
        "named": sorted({path for spec in specs for path in paths_in_args(spec)}),
        "stores": {store_folder(settings, model): model.quantization for model in hub_ids},
    }


def key_file(key: str) -> str:
    return environment_line(KEY_VARIABLE, key)


def key_digests(settings: Settings) -> dict[str, str]:
    keys = {spec.unit: settings.key_of(spec.name) for spec in settings.models}
    return {unit: hashlib.sha256(key_file(key).encode()).hexdigest() for unit, key in keys.items() if key}
