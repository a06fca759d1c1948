"""vLLM in an environment of its own, with the Python, headers and C compiler that Triton needs while a model loads."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._fetching import file_name
from ..._core.cards import dotted
from ..._core.downloads import Download, lock, locked
from ..._core.jobs import Job, Step
from ..._core.problems import GIB, MIB, listed
from ..._core.toolchain import Toolchain, described, local_paths, pins
from ..._core.variant import Capability, Git, Locked, Pip, Url, source_key, version_numbers
from .command import toolkit_environment
from .variants import VllmVariant

_GIB_FOR_A_COMPILER = 6
_DISK = 14 * GIB
_AUDIO = "audio.pip.txt"


def cuda_toolkit(variant: VllmVariant, toolchain: Toolchain) -> Job:
    """torch refuses to build with another major version of CUDA than its own."""
    major = (variant.cuda or "12").partition(".")[0]
    return toolchain.from_conda(f"Install the CUDA {major} toolkit", f"toolkit-cuda{major}", "nvcc", 7 * GIB)


def vllm_job(variant: VllmVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Job:
    source = variant.source
    glibc = version_numbers(toolchain.machine.glibc)
    if isinstance(variant.second_source, Git) and glibc and glibc < variant.wheel_glibc:
        source = variant.second_source
    if isinstance(source, Locked):
        job = _environment(variant, toolchain, [f"{source.name}.pip.txt"])
    elif isinstance(source, Pip):
        job = _from_index(variant, source, toolchain)
    elif isinstance(source, Url) and file_name(source.url).endswith(".whl"):
        job = _from_wheel(variant, source, toolchain)
    else:
        assert isinstance(source, Git | Url)
        job = _from_source(variant, source, capabilities, toolchain)
    job = _with_audio(job, toolchain) if variant.audio else job
    return replace(job, runs_from=[cuda_toolkit(variant, toolchain)] if variant.compiles_kernels else [])


def _environment(variant: VllmVariant, toolchain: Toolchain, wheel_locks: list[str], *identity: object) -> Job:
    locks, audio = ["vllm.conda.txt", *wheel_locks], [lock(_AUDIO)] * variant.audio
    folder = toolchain.folder(f"vllm-{variant.version}", pins(*locks), *identity, *audio)
    return toolchain.environment(f"Install vLLM {variant.version}", folder, locks, files=["bin/vllm"], disk=_DISK)


def _with_audio(job: Job, toolchain: Toolchain) -> Job:
    """An install of its own, so that those of other models stay as they are. uv links the files that they share."""
    return replace(
        job,
        title=f"{job.title} with its audio packages",
        steps=[*job.steps, toolchain.pip_step(job.folder, "audio.txt")],
        inputs={**job.inputs, "audio.txt": lock(_AUDIO)},
        downloads=[*job.downloads, locked(_AUDIO)],
    )


def _download(variant: VllmVariant, toolchain: Toolchain, kind: str, **what: object) -> Download:
    return Download(f"vLLM {variant.version}", kind, what, {"glibc": toolchain.machine.glibc})


def _install_wheel(job: Job, wheels: str, toolchain: Toolchain) -> Step:
    return Step("Python packages", toolchain.run(job.folder, "vllm_wheel", "install", toolchain.uv, wheels))


def _from_index(variant: VllmVariant, source: Pip, toolchain: Toolchain) -> Job:
    job = _environment(variant, toolchain, [], source.requirement)
    return replace(
        job,
        steps=[*job.steps, toolchain.pip_step(job.folder, "wanted.txt", pinned=False)],
        inputs={**job.inputs, "wanted.txt": source.requirement},
        downloads=[*job.downloads, _download(variant, toolchain, "requirement", text=source.requirement)],
    )


def _from_wheel(variant: VllmVariant, source: Url, toolchain: Toolchain) -> Job:
    job, sources = _environment(variant, toolchain, [], source.sha256), described(source)
    fetch = toolchain.fetch_step("wheel", job.folder, "/var/tmp/wheel", "sources.json")
    return replace(
        job,
        steps=[*job.steps, fetch, _install_wheel(job, "/var/tmp/wheel", toolchain)],
        inputs={**job.inputs, "sources.json": json.dumps(sources)},
        reads=local_paths(source),
        downloads=[*job.downloads, _download(variant, toolchain, "vllm wheel", sources=sources)],
    )


def _from_source(
    variant: VllmVariant, source: Git | Url, capabilities: Sequence[Capability], toolchain: Toolchain
) -> Job:
    wheel = _build_wheel(variant, source, capabilities, toolchain)
    job = _environment(variant, toolchain, [], wheel.folder)
    return replace(
        job,
        steps=[*job.steps, _install_wheel(job, f"{wheel.folder}/wheels", toolchain)],
        needs=[*job.needs, wheel],
        downloads=[*job.downloads, _download(variant, toolchain, "vllm dependencies", sources=described(source))],
    )


def _build_wheel(
    variant: VllmVariant, source: Git | Url, capabilities: Sequence[Capability], toolchain: Toolchain
) -> Job:
    toolkit, sources = cuda_toolkit(variant, toolchain), described(source)
    folder = toolchain.folder(f"wheel-{variant.version}", source_key(source), toolkit.folder, capabilities)
    build_folder, builder, tools = toolchain.build_folder(folder), toolchain.builder, toolkit.folder
    build = toolchain.run(tools, "vllm_wheel", "build", toolchain.uv, build_folder)
    release = re.fullmatch(r"v?(\d+(\.\d+)+)", variant.version)
    return Job(
        title=f"Build vLLM {variant.version} for {listed(f'sm_{major}{minor}' for major, minor in capabilities)}",
        folder=folder,
        steps=[
            toolchain.fetch_step("source", tools, f"{build_folder}/source", "sources.json", builder),
            Step("its own clones", toolchain.run(tools, "redirect_git", build_folder), builder),
            Step("compile", toolchain.run(tools, "compile", str(_GIB_FOR_A_COMPILER), *build), builder),
            Step("keep", ["cp", "--recursive", "--no-dereference", f"{build_folder}/wheels", folder]),
        ],
        files=["wheels"],
        disk=_DISK,
        needs=[toolchain.tools, toolkit],
        inputs={"sources.json": json.dumps(sources)},
        env={
            **toolchain.env,
            **toolchain.build_environment(tools, build_folder),
            **toolkit_environment(tools),
            "TORCH_CUDA_ARCH_LIST": ";".join(map(dotted, capabilities)),
            "CMAKE_CUDA_ARCHITECTURES": ";".join(f"{major}{minor}" for major, minor in capabilities),
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_PATH": f"{tools}/targets/x86_64-linux/lib/stubs",
            "GIT_CONFIG_GLOBAL": f"{build_folder}/gitconfig",
            "NVCC_THREADS": "1",
            "TORCH_DONT_CHECK_COMPILER_ABI": "1",  # some torch releases refuse the GCC 14 that nvcc supports
            "VLLM_TARGET_DEVICE": "cuda",
            **({"VLLM_VERSION_OVERRIDE": release[1]} if release else {}),  # our checkout has no tags
        },
        build_folder=build_folder,
        caches=[toolchain.compiler_cache],
        reads=local_paths(source),
        downloads=[_download(variant, toolchain, "vllm build", sources=sources)],
        sharing=toolchain.sharing(folder, source),
    )


def inspector(toolchain: Toolchain) -> Job:
    return toolchain.from_conda("Install cuobjdump", "inspect", "cuobjdump", 100 * MIB)
