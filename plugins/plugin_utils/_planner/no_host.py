"""What stands in for the survey where a host is only assumed."""

from __future__ import annotations

from ...module_utils._contract.survey import Survey, SurveyRequest
from .._config.settings import Settings
from .._types.problems import GIB
from .survey_request import survey_request

_RAM = 256 * GIB
_NOT_THERE = "cannot be read, as the host does not answer. Name a model on the hub, or plan on a machine that has it."


def needs_no_host(settings: Settings) -> bool:
    request = survey_request(settings)
    return bool(settings.assume_gpus is not None and settings.assume_ram and not request["paths"] + request["named"])


def empty_survey(request: SurveyRequest) -> Survey:
    return {
        "machine": {
            "os": "",
            "architecture": "x86_64",
            "glibc": None,
            "systemd": None,
            "apt": True,
            "python": None,
            "root": False,
            "ram": _RAM,
            "cpu_features": ["sse4_2", "avx", "avx2", "bmi2", "fma", "f16c"],
            "fabric_manager": None,
            "user_namespaces": True,
            "cores": 16,
            "toolkit_folders": [],
            "lacks_verbs": False,
            "distribution": "debian",
            "identity": None,
            "enforces_selinux": False,
        },
        "gpu": {
            "driver": {"state": "absent", "version": None, "library_version": None, "cuda": None, "error": None},
            "cards": [],
            "links": [],
        },
        "agent": None,
        "addresses": {},
        "command": None,
        "old_jobs": {},
        "ports": [],
        "disks": {place: {"device": 0, "free": 0} for place in ("prefix", "weights")},
        "missing_packages": [],
        "accounts": [],
        "has_metrics_dir": True,
        "folders": [],
        "mounts": [],
        "prefix_owner": None,
        "closed_stores": {},
        "programs": [],
        "runtime": None,
        "state": "",
        "units": {},
        "keys": {},
        "finished": [],
        "made": [],
        "paths": {path: {"error": f"{path} {_NOT_THERE}", "needs_root": False} for path in request["paths"]},
        "named": {},
        "templates": {},
        "projectors": {},
        "stored": {},
        "partial": {},
    }
