"""The whole survey, as JSON."""

from __future__ import annotations

import grp
import json
import os
from pathlib import Path
from typing import Any

from .._contract.paths import COMMAND, STATE_FILE
from .._contract.survey import Survey, SurveyRequest
from .._gpu.nvml import load_bindings
from .._system.files import read_text
from . import cards, containers, deployed, firewall, loans, machine, network, services, weights
from .access import Account, closed_store, other_owner


def survey(request: SurveyRequest, key_digests: dict[str, str], bindings: Any) -> Survey:
    prefix, weights_dir = Path(request["prefix"]), Path(request["weights_dir"])
    account = Account.named(request["user"])
    state = read_text(Path(STATE_FILE))
    stores = {**weights.stores_like(request["open_stores"]), **request["stores"]}
    return {
        "machine": machine.describe(),
        "gpu": cards.describe(bindings, with_power=request["power"]),
        "lending": loans.describe(bindings),
        "unknown_groups": [name for name in request["groups"] if not _is_group(name)],
        "firewall": firewall.describe(),
        "containers": containers.describe(),
        "services": {name: services.describe(name) for name in ("gateway", "agent")},
        "agent": services.describe_agent(),
        "addresses": network.addresses() if request["addresses"] else {},
        "command": read_text(Path(COMMAND))[:1000] or ("?" if os.path.lexists(COMMAND) else None),
        "old_jobs": deployed.jobs(),
        "ports": machine.listening_ports(),
        "disks": {"prefix": machine.disk(str(prefix)), "weights": machine.disk(str(weights_dir))},
        "missing_packages": machine.missing_packages(),
        "accounts": [name for name in request["accounts"] if Account.named(name).uid is not None],
        "has_metrics_dir": not request["metrics_dir"] or os.path.isdir(request["metrics_dir"]),
        "folders": list(filter(os.path.isdir, request["folders"])),
        "mounts": machine.mount_points(),
        "prefix_owner": other_owner(prefix),
        "closed_stores": {
            str(store): reason
            for store in (weights_dir / "hub", weights_dir / "converted")
            if not request["what_if"] and (reason := closed_store(account, weights_dir, store))
        },
        "programs": [path for path in request["programs"] if os.path.isfile(path) and os.access(path, os.X_OK)],
        "runtime": services.runtime_version(prefix / "runtime/current"),
        "state": state,
        "units": deployed.units(state),
        "keys": deployed.keys(key_digests),
        "finished": deployed.finished_folders(prefix / "installs", weights_dir / "converted"),
        "made": sorted(str(path) for name in ("installs", "builds") for path in prefix.glob(f"{name}/*")),
        "paths": {path: weights.at_path(path, None if request["what_if"] else account) for path in request["paths"]},
        "named": weights.named_sizes(request["named"]),
        "templates": weights.named_templates(request["templates"]),
        "projectors": weights.named_projectors(request["named"]),
        "stored": {folder: weights.in_store(Path(folder), quantization) for folder, quantization in stores.items()},
        "partial": {folder: weights.unfinished_bytes(Path(folder)) for folder in stores},
    }


def _is_group(name: str) -> bool:
    try:
        return bool(grp.getgrnam(name))
    except KeyError:
        return False


def answer(request: SurveyRequest, key_digests: dict[str, str], nvml_source: str | None = None) -> dict[str, str]:
    """As text, since a model's config may hold keys and numbers that Ansible's own encoding treats specially."""
    return {"survey": json.dumps(survey(request, key_digests, load_bindings(nvml_source)))}
