"""Jobs as they run from a bundle: the same steps, with every address leading to files that the controller brings."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from .._engines import ENGINES
from .._install.jobs import Job, Upload, still_to_do
from .._install.toolchain import Toolchain
from .._types.downloads import Download
from .._types.places import Places
from .._types.problems import Refusal
from .._types.variant import Variant


class AskBundle(Protocol):
    def holds(self, download: Download) -> bool: ...

    def uploads(self, download: Download) -> list[Upload]: ...


def bundled_variants(variants: Sequence[Variant], bundle: AskBundle, toolchain: Toolchain) -> tuple[Variant, ...]:
    def is_there(job: Job) -> bool:
        undone = still_to_do([job], toolchain.finished)
        return all(bundle.holds(download) for step in undone for download in step.downloads)

    return tuple(
        variant
        for name, engine in ENGINES.items()
        for variant in engine.from_bundle([one for one in variants if one.engine == name], toolchain, is_there)
    )


def from_bundle(jobs: Sequence[Job], bundle: AskBundle, places: Places) -> tuple[list[Job], list[str]]:
    """And what the bundle cannot give."""
    supplied, complaints = [], []
    for job in jobs:
        uploads: dict[str, Upload] = {}
        for download in job.downloads:
            try:
                uploads |= {upload.name: upload for upload in bundle.uploads(download)}
            except Refusal as refusal:
                complaints.append(refusal.message)
        job = replace(job, uploads=list(uploads.values()))
        supplied.append(job if job.for_weights else _offline(job, places.upload_folder(job.folder)))
    return supplied, complaints


def _offline(job: Job, folder: str) -> Job:
    wheels = [f"{folder}/python"] if any(upload.name.startswith("python/") for upload in job.uploads) else []
    return replace(
        job,
        disk=job.disk + sum(upload.size for upload in job.uploads),
        inputs={**job.inputs, "offline.toml": f"offline = true\nno-index = true\nfind-links = {json.dumps(wheels)}\n"},
        env={
            **job.env,
            "GPULAB_BUNDLE": folder,
            "GPULAB_CONDA_MIRROR": f"file://{folder}/conda",
            "UV_SYSTEM_CERTS": "0",  # the host may have none
            "UV_CONFIG_FILE": "offline.toml",
        },
    )
