"""The jobs that put a model's weights on the host."""

from __future__ import annotations

import json
import posixpath
from dataclasses import replace
from typing import NamedTuple

from ...module_utils._contract.paths import PYTHON
from .._engines import ENGINES
from .._engines.base.options import EngineOptions
from .._engines.base.setup import Setup
from .._install.jobs import Job, Step
from .._install.toolchain import Toolchain, pins
from .._model.model import Model
from .._types.downloads import Download
from .._types.problems import MIB
from .._types.spec import HubId, hub_id


class WeightPaths(NamedTuple):
    path: str  # that the engine loads
    companions: dict[str, str]  # the same for each adapter and the draft, by the user's text
    projector: str | None
    jobs: list[Job]  # that put them there


def weights_of(setup: Setup[EngineOptions], toolchain: Toolchain) -> WeightPaths:
    spec, engine, jobs = setup.options.spec, ENGINES[setup.options.variant.engine], []

    def path_of(source: str | HubId, revision: str, model: Model) -> str:
        if isinstance(source, HubId):
            jobs.append(_download(source, revision, model, toolchain))
        if not (conversion := engine.conversion(setup, str(source), model, toolchain)):
            return model.path
        jobs.append(conversion)
        return f"{conversion.folder}/{conversion.files[0]}"

    path = path_of(spec.model, spec.revision, setup.model)
    others = {text: path_of(hub_id(text) or text, "main", model) for text, model in setup.companions.by_source.items()}
    projector = setup.model.projector and posixpath.join(setup.model.folder, setup.model.projector)
    if job := engine.projector(setup, str(spec.model), toolchain):
        jobs.append(job)
        projector = f"{job.folder}/{job.files[0]}"
    return WeightPaths(path, others, projector, jobs)


def _download(source: HubId, revision: str, model: Model, toolchain: Toolchain) -> Job:
    request = {"repo": source.repo, "commit": model.commit, "files": model.files}
    what = {"model": str(source), "commit": model.commit}
    job = Job(
        title=f"Download {source}",
        folder=model.folder,
        steps=[],
        files=list(model.files),
        disk=model.to_fetch or 0,
        for_weights=True,
        resumes=True,
        downloads=[Download(f"the weights of {source}", "weights", what, {**request, "revision": revision})],
    )
    if toolchain.has_bundle:
        uploads = toolchain.places.upload_folder(model.folder, for_weights=True)
        move = [PYTHON, "-I", toolchain.places.runtime, "script", "move_weights", uploads, model.folder]
        return replace(job, title=f"Bring {source}", steps=[Step("files", move)])
    locks = ["python.conda.txt", "hub.pip.txt"]
    folder = toolchain.folder("hub", pins(*locks))
    client = toolchain.environment("Install the hub client", folder, locks, files=["bin/hf"], disk=400 * MIB)
    return replace(
        job,
        steps=[Step("files", toolchain.run(folder, "hub_download", "request.json", model.folder))],
        needs=[replace(client, downloads=())],  # a host with a bundle has no use for it
        inputs={"request.json": json.dumps(request)},
        env={"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DOWNLOAD_TIMEOUT": "60"},
    )
