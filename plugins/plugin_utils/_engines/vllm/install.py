"""vLLM in an environment of its own, with the Python, headers and C compiler that Triton needs while a model loads."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from ....module_utils._contract.digest import digest
from ....module_utils._engines.vllm import PINS_FILE, TORCH_VARIABLE
from ..._install.jobs import Job, Step
from ..._install.toolchain import Toolchain, described, local_paths, pins
from ..._types.cards import dotted
from ..._types.downloads import Download, lock, locked
from ..._types.problems import GIB, MIB, listed
from ..._types.variant import VOLTA, Capability, Git, LockFile, Pip, Url, source_key, version_numbers
from .toolkit import GIB_FOR_A_COMPILER, TARGET, build_toolkit, own_libstdcxx
from .variants import VllmVariant

AUDIO, HARMONY = "audio.pip.txt", "harmony.pip.txt"
_ADDITIONS = {AUDIO: "its audio packages", HARMONY: "gpt-oss's vocabulary"}
_PARTS = {
    "wheel": "the pinned packages",
    "dependencies": "the pinned dependencies",
    "build": "the clones and build tools",
}
_DISK = 14 * GIB
_CORE_MINUTES_FOR_A_CARD = 180


def vllm_job(variant: VllmVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Job:
    source, glibc = variant.source, version_numbers(toolchain.machine.glibc)
    needs_build = (glibc and glibc < variant.wheel_glibc) or variant.build_args or variant.extra_packages
    if isinstance(variant.second_source, Git) and needs_build:
        source = variant.second_source
    if isinstance(source, LockFile):
        job = _environment(variant, toolchain, [f"{source.name}.pip.txt"])
    elif isinstance(source, Pip):
        job = _from_index(variant, source, toolchain)
    elif isinstance(source, Url) and source.is_wheel:
        job = _from_wheel(variant, source, toolchain)
    else:
        assert isinstance(source, Git | Url)
        job = _from_source(variant, source, capabilities, toolchain)
    for name in variant.additions:
        job = _with_addition(job, name, toolchain)
    return job


def _environment(variant: VllmVariant, toolchain: Toolchain, wheel_locks: list[str], *identity: object) -> Job:
    locks = ["vllm.conda.txt", *wheel_locks]
    folder = toolchain.folder(f"vllm-{variant.version}", pins(*locks), *identity, *map(lock, variant.additions))
    return toolchain.environment(f"Install vLLM {variant.version}", folder, locks, files=["bin/vllm"], disk=_DISK)


def _with_addition(job: Job, name: str, toolchain: Toolchain) -> Job:
    """An install of its own, so that those of other models stay as they are. uv links the files that they share."""
    make_way = Step(
        "make way", [toolchain.uv, "pip", "uninstall", f"--python={job.folder}/bin/python", "openai-harmony"]
    )
    return replace(
        job,
        title=f"{job.title} with {_ADDITIONS[name]}",
        steps=[*job.steps, *([make_way] if name == HARMONY else []), toolchain.pip_step(job.folder, name)],
        inputs={**job.inputs, name: lock(name)},
        downloads=[*job.downloads, locked(name)],
    )


def _download(variant: VllmVariant, toolchain: Toolchain, kind: str, **what: object) -> Download:
    return Download(f"vLLM {variant.version}", kind, what, {"glibc": toolchain.machine.glibc})


def _pins(variant: VllmVariant) -> str:
    return lock(variant.pins) if variant.pins else ""


def _source_download(variant: VllmVariant, source: Git | Url, toolchain: Toolchain, kind: str) -> Download:
    """Each key that a bundle of the first release has stays what it was."""
    is_plain_wheel = kind == "wheel" and not variant.pins
    if variant.earlier_bundle or is_plain_wheel:
        return _download(variant, toolchain, f"vllm {kind}", sources=described(source))
    more = {"pins": variant.pins, "pins_digest": digest(_pins(variant)), "cuda": variant.cuda}
    what = {**more, "volta": variant.architectures == (VOLTA,), "packages": list(variant.extra_packages)}
    download = _download(variant, toolchain, f"vllm {kind} 2", sources=described(source), **what)
    return replace(download, title=f"{_PARTS[kind]} of vLLM {variant.version}")


def _with_wheels(job: Job, wheels: str, variant: VllmVariant, toolchain: Toolchain) -> Job:
    step = Step("Python packages", toolchain.run(job.folder, "vllm_wheel", "install", toolchain.uv, wheels))
    return replace(job, steps=[*job.steps, step], inputs={**job.inputs, PINS_FILE: _pins(variant)})


def _from_index(variant: VllmVariant, source: Pip, toolchain: Toolchain) -> Job:
    job = _environment(variant, toolchain, [], source.requirement)
    return replace(
        job,
        steps=[*job.steps, toolchain.pip_step(job.folder, "wanted.txt", pinned=False)],
        inputs={**job.inputs, "wanted.txt": source.requirement},
        downloads=[*job.downloads, _download(variant, toolchain, "requirement", text=source.requirement)],
    )


def _from_wheel(variant: VllmVariant, source: Url, toolchain: Toolchain) -> Job:
    job = _environment(variant, toolchain, [], source.sha256, *filter(None, [_pins(variant)]))
    job = replace(
        job,
        steps=[*job.steps, toolchain.fetch_step("wheel", job.folder, "/var/tmp/wheel", "sources.json")],
        inputs={**job.inputs, "sources.json": json.dumps(described(source))},
        reads=local_paths(source),
        downloads=[*job.downloads, _source_download(variant, source, toolchain, "wheel")],
    )
    return _with_wheels(job, "/var/tmp/wheel", variant, toolchain)


def _from_source(
    variant: VllmVariant, source: Git | Url, capabilities: Sequence[Capability], toolchain: Toolchain
) -> Job:
    wheel = _build_wheel(variant, source, capabilities, toolchain)
    job = _environment(variant, toolchain, [], wheel.folder, *filter(None, [_pins(variant)]))
    downloads = [*job.downloads, _source_download(variant, source, toolchain, "dependencies")]
    job = replace(job, needs=[*job.needs, wheel], downloads=downloads)
    return _with_wheels(job, f"{wheel.folder}/wheels", variant, toolchain)


def _pinned_torch(variant: VllmVariant, toolkit: Job, toolchain: Toolchain) -> Job | None:
    """Fetched once for the build and the install. The build's account may not write into the cache of installs."""
    wanted = "".join(re.findall(r"(?m)^(?:torch|triton|nvidia-[\w-]+-cu12)==.*\n", _pins(variant)))
    if not wanted or toolchain.has_bundle:
        return None
    folder = toolchain.folder("torch", wanted, toolkit.folder)
    step = toolchain.pip_step(toolkit.folder, "pip.txt")
    return Job(
        title="Install torch for the build",
        folder=folder,
        steps=[replace(step, argv=[*step.argv, f"--target={folder}"])],
        files=["torch"],
        disk=0,  # the install links the same files
        needs=[toolchain.tools, toolkit],
        inputs={"pip.txt": wanted},
        env=toolchain.env,
    )


def _build_wheel(
    variant: VllmVariant, source: Git | Url, capabilities: Sequence[Capability], toolchain: Toolchain
) -> Job:
    toolkit, own = build_toolkit(variant, toolchain), [variant.build_args, variant.extra_packages]
    folder = toolchain.folder(
        f"wheel-{variant.version}", source_key(source), toolkit.folder, capabilities, *own * any(own)
    )
    build_folder, builder, tools = toolchain.build_folder(folder), toolchain.builder, toolkit.folder
    build = toolchain.run(tools, "vllm_wheel", "build", toolchain.uv, build_folder, *variant.extra_packages)
    torch = _pinned_torch(variant, toolkit, toolchain)
    release = re.fullmatch(r"v?(\d+(\.\d+)+)", variant.version)
    return Job(
        title=f"Build vLLM {variant.version} for {listed(f'sm_{major}{minor}' for major, minor in capabilities)}",
        folder=folder,
        steps=[
            toolchain.fetch_step("source", tools, f"{build_folder}/source", "sources.json", builder),
            Step("its own clones", toolchain.run(tools, "redirect_git", build_folder), builder),
            Step("compile", toolchain.run(tools, "compile", str(GIB_FOR_A_COMPILER), *build), builder),
            Step("keep", ["cp", "--recursive", "--no-dereference", f"{build_folder}/wheels", folder]),
        ],
        files=["wheels"],
        disk=_DISK,
        minutes=_CORE_MINUTES_FOR_A_CARD * max(len(capabilities), 1) // toolchain.compilers_at_once(GIB_FOR_A_COMPILER),
        needs=[toolchain.tools, toolkit, *filter(None, [torch])],
        inputs={"sources.json": json.dumps(described(source)), PINS_FILE: _pins(variant)},
        env={
            **toolchain.env,
            **toolchain.build_environment(tools, build_folder),
            "CUDA_HOME": tools,
            "CUDA_INC_PATH": f"{tools}/{TARGET}/include",
            "LD_PRELOAD": own_libstdcxx(tools),  # the fork imports an extension that it has just compiled
            **({TORCH_VARIABLE: torch.folder} if torch else {}),
            # CMake would leave an empty entry before our compiler's RPATH, which means the working directory.
            "CMAKE_ARGS": " ".join(["-DCMAKE_SKIP_RPATH=ON", *variant.build_args]),
            "TORCH_CUDA_ARCH_LIST": ";".join(map(dotted, capabilities)),
            "CMAKE_CUDA_ARCHITECTURES": ";".join(f"{major}{minor}" for major, minor in capabilities),
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_PATH": f"{tools}/{TARGET}/lib/stubs",
            "GIT_CONFIG_GLOBAL": f"{build_folder}/gitconfig",
            "NVCC_THREADS": "1",
            "TORCH_DONT_CHECK_COMPILER_ABI": "1",  # some torch releases refuse the GCC 14 that nvcc supports
            "VLLM_TARGET_DEVICE": "cuda",
            **({"VLLM_VERSION_OVERRIDE": release[1]} if release else {}),  # our checkout has no tags
        },
        build_folder=build_folder,
        caches=[toolchain.compiler_cache],
        reads=local_paths(source),
        downloads=[_source_download(variant, source, toolchain, "build")],
        sharing=toolchain.sharing(folder, source),
    )


def inspector(toolchain: Toolchain) -> Job:
    return toolchain.from_conda("Install cuobjdump", "inspect", "cuobjdump", 100 * MIB)
