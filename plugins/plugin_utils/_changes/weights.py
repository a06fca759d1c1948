"""Downloads and conversions."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import replace

from ...module_utils._paths import PYTHON
from .._engines.choice import Setup
from .._engines.safe_types import LLAMA_CPP_NAMES, LLAMA_CPP_WIDTHS
from .._engines.table import VENDORED_LLAMA_CPP
from .._hosts.held import digest
from .._models.model import Model
from .._problems import GIB, MIB
from .._wishes.wish import HubId
from .downloads import Download
from .jobs import Job, Step, parcel_folder, runtime_folder
from .toolchain import Toolchain, described, pins


def weights_of(setup: Setup, toolchain: Toolchain) -> tuple[str, list[Job]]:
    """The path that the engine loads, and the jobs that put it there."""
    model, wish = setup.model, setup.request.wish
    jobs = [_download(wish.model, wish.revision, model, toolchain)] if isinstance(wish.model, HubId) else []
    if setup.request.row.engine == "vllm" or model.format == "gguf":
        return model.path, jobs
    conversion = _conversion(setup, toolchain)
    return f"{conversion.folder}/{conversion.files[0]}", [*jobs, conversion]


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
    if toolchain.settings.bundle:
        parcels = parcel_folder(model.folder, toolchain.settings, for_weights=True)
        move = [PYTHON, "-I", runtime_folder(toolchain.settings), "script", "move_weights", parcels, model.folder]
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


def _converter(toolchain: Toolchain) -> Job:
    locks, sources = ["converter.conda.txt", "converter.pip.txt"], described(VENDORED_LLAMA_CPP)
    folder = toolchain.folder("converter", pins(*locks), VENDORED_LLAMA_CPP)
    files = ["bin/python", "llama.cpp/convert_hf_to_gguf.py"]
    job = toolchain.environment("Install llama.cpp's converter", folder, locks, files=files, disk=2 * GIB)
    return replace(
        job,
        steps=[*job.steps, toolchain.fetch_step("llama.cpp's source", folder, f"{folder}/llama.cpp", "sources.json")],
        inputs={**job.inputs, "sources.json": json.dumps(sources)},
        downloads=[*job.downloads, Download("llama.cpp's converter", "source", {"sources": sources})],
    )


def _conversion(setup: Setup, toolchain: Toolchain) -> Job:
    model, source, dtype = setup.model, setup.request.wish.model, setup.types.dtype or "float16"
    converter, outtype = _converter(toolchain), LLAMA_CPP_NAMES.get(dtype, dtype)
    name = re.sub(r"[^\w.-]", "_", posixpath.basename(str(source)), flags=re.ASCII)[:60]
    folder = f"{toolchain.settings.weights_dir}/converted/{name}-{outtype}-{digest(model.folder, model.identity)}"
    program = [f"{converter.folder}/{file}" for file in converter.files]
    unpacked = 8 / model.quantization.bits if model.quantization else 0
    elements = sum(part.floats + (part.size - part.float_bytes) * unpacked for part in model.parts.values())
    return Job(
        title=f"Convert {source} to GGUF",
        folder=folder,
        steps=[Step("convert", [*program, model.folder, f"--outtype={outtype}", f"--outfile={folder}/model.gguf"])],
        files=["model.gguf"],
        disk=int(elements * LLAMA_CPP_WIDTHS[dtype]),
        needs=[converter],
        env={"HF_HUB_OFFLINE": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        for_weights=True,
        reads=model.binds,
    )
