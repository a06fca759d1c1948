"""Jobs as they run from a bundle: the same steps, with every address leading to files that the controller brings."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from .._changes.downloads import Download
from .._changes.jobs import Job, Parcel, parcel_folder
from .._problems import Refusal
from .._wishes.settings import Settings

AskBundle = Callable[[Download], list[Parcel]]


def from_bundle(jobs: Sequence[Job], ask: AskBundle, settings: Settings) -> tuple[list[Job], list[str]]:
    """And what the bundle cannot give."""
    supplied, complaints = [], []
    for job in jobs:
        parcels: dict[str, Parcel] = {}
        for download in job.downloads:
            try:
                parcels |= {parcel.name: parcel for parcel in ask(download)}
            except Refusal as refusal:
                complaints.append(refusal.message)
        job = replace(job, parcels=list(parcels.values()))
        supplied.append(job if job.for_weights else _offline(job, parcel_folder(job.folder, settings)))
    return supplied, complaints


def _offline(job: Job, folder: str) -> Job:
    wheels = [f"{folder}/python"] * any(parcel.name.startswith("python/") for parcel in job.parcels)
    return replace(
        job,
        disk=job.disk + sum(parcel.size for parcel in job.parcels),
        inputs={**job.inputs, "offline.toml": f"offline = true\nno-index = true\nfind-links = {json.dumps(wheels)}\n"},
        env={
            **job.env,
            "GPULAB_BUNDLE": folder,
            "GPULAB_CONDA_MIRROR": f"file://{folder}/conda",
            "UV_SYSTEM_CERTS": "0",  # the host may have none
            "UV_CONFIG_FILE": "offline.toml",
        },
    )
