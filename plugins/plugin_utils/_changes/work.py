"""Changes as the roles get them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...module_utils._contract.digest import digest
from ...module_utils._contract.job import JobSpec, StepSpec, UploadSpec
from ...module_utils._contract.work import StepWork, Work
from .._install.jobs import Job, Step, Upload
from .._types.places import Places
from .difference import Changes

_STAGES = ("toolchain", "source", "build", "verify", "weights")
_OWN_ROLES = ("host", "weights")


class JobPlace(NamedTuple):
    role: str
    stage: str
    models: list[str]  # that wait for the job


def work_of(changes: Changes, steps: list[StepWork], specs: Sequence[tuple[JobPlace, JobSpec]]) -> Work:
    jobs: dict[str, dict[str, list[JobSpec]]] = {}
    for place, spec in specs:
        jobs.setdefault(place.role, {stage: [] for stage in _STAGES})[place.stage].append(spec)
    return {
        "jobs": jobs,
        "engines": [role for role in jobs if role not in _OWN_ROLES],
        "accounts": changes.accounts,
        "folders": changes.folders,
        "runtime": changes.runtime,
        "agent": changes.agent,
        "state": changes.state,
        "steps": steps,
        "prune": changes.prune,
        "summary": changes.summary,
    }


def job_spec(job: Job, models: list[str], places: Places) -> JobSpec:
    return {
        "id": digest(job.folder),
        "title": job.title,
        "folder": job.folder,
        "models": models,
        "steps": _step_specs(job.steps),
        "files": list(job.files),
        "inputs": dict(job.inputs),
        "env": dict(job.env),
        "resumes": job.resumes,
        "builder": places.build_account,
        "build_folder": job.build_folder,
        "caches": list(job.caches),
        "uploads": list(map(upload_spec, job.uploads)),
        "upload_folder": places.upload_folder(job.folder, for_weights=job.for_weights),
        "sharing": {"glibc": job.sharing.glibc, "steps": _step_specs(job.sharing.steps)} if job.sharing else None,
        "dry_run": _step_specs([job.dry_run])[0] if job.dry_run else None,
        "runtime": places.runtime,
        "user": places.user if job.for_weights else None,
        "reads": [places.prefix, *job.reads] if job.for_weights else list(job.reads),
        "writes": places.weights_dir if job.for_weights else places.prefix,
    }


def _step_specs(steps: Sequence[Step]) -> list[StepSpec]:
    return [{"title": step.title, "argv": list(step.argv), "user": step.user} for step in steps]


def upload_spec(upload: Upload) -> UploadSpec:
    return {"source": upload.source, "name": upload.name, "sha256": upload.sha256, "size": upload.size}
