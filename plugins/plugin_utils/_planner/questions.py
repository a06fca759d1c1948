"""What the survey has to look at for this inventory."""

from __future__ import annotations

import hashlib
from typing import Any

from ...module_utils._escaping import environment_line
from ...module_utils._paths import KEY_VARIABLE
from .._changes.difference import needed_folders
from .._changes.jobs import build_account
from .._engines.table import OwnBinary
from .._models.locate import paths_in_args, store_folder
from .._wishes.settings import Settings
from .._wishes.wish import HubId


def survey_request(settings: Settings) -> dict[str, Any]:
    wishes = settings.present_models
    hub_ids = [wish.model for wish in wishes if isinstance(wish.model, HubId)]
    return {
        "prefix": settings.prefix,
        "weights_dir": settings.weights_dir,
        "user": settings.user,
        "accounts": [settings.user, build_account(settings)],
        "what_if": settings.assume_gpus is not None,
        "addresses": any(wish.spans for wish in wishes),
        "metrics_dir": settings.metrics_dir,
        "power": bool(settings.power_limits),
        "folders": [folder["path"] for folder in needed_folders(settings)],
        "programs": [row.source.path for row in settings.engines if isinstance(row.source, OwnBinary)],
        "paths": sorted({wish.model for wish in wishes if isinstance(wish.model, str)}),
        "named": sorted({path for wish in wishes for path in paths_in_args(wish)}),
        "stores": {store_folder(settings, model): model.quantization for model in hub_ids},
    }


def key_file(key: str) -> str:
    return environment_line(KEY_VARIABLE, key)


def key_digests(settings: Settings) -> dict[str, str]:
    keys = {wish.unit: settings.key_of(wish.name) for wish in settings.models}
    return {unit: hashlib.sha256(key_file(key).encode()).hexdigest() for unit, key in keys.items() if key}
