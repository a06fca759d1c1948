"""Safetensors become a GGUF, once, through llama.cpp's own converter."""

from __future__ import annotations

import json
import posixpath
import re
from dataclasses import replace

from ....module_utils._contract.digest import digest
from ..._install.jobs import Job, Step
from ..._install.toolchain import Toolchain, described, pins
from ..._model.model import Model
from ..._types.downloads import Download
from ..._types.problems import GIB
from ..._types.variant import source_key
from ..base.setup import Setup
from .options import LlamaCppOptions
from .types import LLAMA_CPP_NAMES, LLAMA_CPP_WIDTHS
from .variants import VENDORED_LLAMA_CPP


def _converter(toolchain: Toolchain) -> Job:
    locks, sources = ["converter.conda.txt", "converter.pip.txt"], described(VENDORED_LLAMA_CPP)
    folder = toolchain.folder("converter", pins(*locks), source_key(VENDORED_LLAMA_CPP))
    files = ["bin/python", "llama.cpp/convert_hf_to_gguf.py"]
    job = toolchain.environment("Install llama.cpp's converter", folder, locks, files=files, disk=2 * GIB)
    return replace(
        job,
        steps=[*job.steps, toolchain.fetch_step("llama.cpp's source", folder, f"{folder}/llama.cpp", "sources.json")],
        inputs={**job.inputs, "sources.json": json.dumps(sources)},
        downloads=[*job.downloads, Download("llama.cpp's converter", "source", {"sources": sources})],
    )


def conversion_job(setup: Setup[LlamaCppOptions], source: str, model: Model, toolchain: Toolchain) -> Job:
    """For the model, its draft or an adapter."""
    dtype, base = setup.types.dtype or "float16", setup.model
    converter, outtype = _converter(toolchain), LLAMA_CPP_NAMES.get(dtype, dtype)
    name = re.sub(r"[^\w.-]", "_", posixpath.basename(source), flags=re.ASCII)[:60]
    identity, reads = [model.folder, model.identity], [*model.binds]
    program = [f"{converter.folder}/{file}" for file in converter.files]
    if model.adapter_width is not None:
        program[1:] = [f"{converter.folder}/llama.cpp/convert_lora_to_gguf.py", f"--base={base.folder}"]
        identity, reads = [*identity, base.identity], [*reads, *base.binds]
    folder = f"{toolchain.places.weights_dir}/converted/{name}-{outtype}-{digest(*identity)}"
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
        reads=reads,
    )


def projector_job(setup: Setup[LlamaCppOptions], source: str, toolchain: Toolchain) -> Job:
    """In a folder of its own, so that a model can gain or lose it without being converted anew."""
    text = conversion_job(setup, source, setup.model, toolchain)
    name, _, hashed = text.folder.rpartition("-")
    folder, command = f"{name}-mmproj-{hashed}", text.steps[0].argv[:-1]
    return replace(
        text,
        title=f"Convert the projector of {source} to GGUF",
        folder=folder,
        steps=[Step("convert", [*command, "--mmproj", f"--outfile={folder}/mmproj.gguf"])],
        files=["mmproj.gguf"],
        disk=setup.model.part("vision").loaded(LLAMA_CPP_WIDTHS[setup.types.dtype or "float16"]),
    )
