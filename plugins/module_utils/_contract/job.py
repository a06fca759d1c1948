"""A long job as the host's runner takes it, and how the runner reports on it."""

from __future__ import annotations

from typing import Literal, TypedDict

LOG = "log"  # in the job's own folder
STEP_PREFIX = "==> "
REFUSED_PREFIX = "==| "  # before JSON: by model, why a step fails for that model alone


class StepSpec(TypedDict):
    title: str
    argv: list[str]
    user: str | None


class UploadSpec(TypedDict):
    source: str  # on the controller
    name: str  # in the job's folder of uploads
    sha256: str
    size: int


class SharingSpec(TypedDict):
    glibc: str
    steps: list[StepSpec]


class JobSpec(TypedDict):
    id: str
    title: str
    folder: str
    models: list[str]  # that wait for it
    steps: list[StepSpec]
    files: list[str]
    inputs: dict[str, str]
    env: dict[str, str]
    resumes: bool
    builder: str
    build_folder: str | None
    caches: list[str]
    uploads: list[UploadSpec]
    upload_folder: str
    sharing: SharingSpec | None
    dry_run: StepSpec | None  # for check mode
    runtime: str
    user: str | None
    reads: list[str]
    writes: str


class JobStatus(TypedDict):
    state: Literal["running", "finished", "failed"]
    text: str  # its progress, or the cause of its failure
    log: str
    refused: dict[str, str]
