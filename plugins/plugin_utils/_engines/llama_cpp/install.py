"""llama.cpp from source, for exactly the cards that it will run on."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._core.cards import dotted
from ..._core.downloads import Download
from ..._core.jobs import Job, Step
from ..._core.problems import GIB, listed
from ..._core.toolchain import Toolchain, described, local_paths
from ..._core.variant import Capability, Git, Url, Variant, source_key

_GIB_FOR_A_COMPILER = 2
# llama.cpp assumes all of these, and the old servers that hold old cards often lack some.
_CPU_OPTIONS = {"sse4_2": "SSE42", "avx": "AVX", "avx2": "AVX2", "bmi2": "BMI2", "fma": "FMA", "f16c": "F16C"}


def build_job(variant: Variant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Job:
    assert isinstance(variant.source, Git | Url)
    kind = "cpu" if not variant.cuda else "cuda12" if variant.cuda < "13" else "cuda13"
    title = f"Install the compilers for {f'CUDA {kind[4:]}' if variant.cuda else 'the CPU'}"
    compilers = toolchain.from_conda(title, f"compilers-{kind}", "cmake", (4 if variant.cuda else 2) * GIB)
    tools, builder = compilers.folder, toolchain.builder
    options = _cmake_options(tools, capabilities, toolchain.machine.cpu_features)
    folder = toolchain.folder(f"llama_cpp-{variant.version}", source_key(variant.source), options)
    build_folder = toolchain.build_folder(folder)
    tree, build = f"{build_folder}/source", f"{build_folder}/build"
    make = toolchain.run(tools, "build_llama_cpp", tree, build, *options)
    check = Step("check", toolchain.run(tools, "check_llama_cpp", folder, tools, *map(dotted, capabilities)), builder)
    sources = described(variant.source, variant.second_source)
    download = Download(f"the source of llama.cpp {variant.version}", "source", {"sources": sources})
    targets = listed(f"sm_{major}{minor}" for major, minor in capabilities) if variant.cuda else "the CPU"
    return Job(
        title=f"Build llama.cpp {variant.version} for {targets}",
        folder=folder,
        steps=[
            toolchain.fetch_step("source", tools, tree, "sources.json", builder),
            Step("compile", toolchain.run(tools, "compile", str(_GIB_FOR_A_COMPILER), *make), builder),
            Step("install", ["cp", "--recursive", "--no-dereference", f"{build}/bin", folder]),
            check,
        ],
        files=["bin/llama-server"],
        disk=(2 + len(capabilities)) * GIB,
        needs=[toolchain.tools],
        runs_from=[compilers],
        inputs={"sources.json": json.dumps(sources)},
        env={**toolchain.env, **toolchain.build_environment(tools, build_folder)},
        build_folder=build_folder,
        caches=[toolchain.compiler_cache],
        reads=local_paths(variant.source),
        downloads=[] if local_paths(variant.source) else [download],
        sharing=toolchain.sharing(folder, variant.source, check),
    )


def _cmake_options(tools: str, capabilities: Sequence[Capability], cpu_features: Sequence[str]) -> list[str]:
    gnu = f"{tools}/bin/x86_64-conda-linux-gnu"
    options = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_C_COMPILER": f"{gnu}-gcc",
        "CMAKE_CXX_COMPILER": f"{gnu}-g++",
        "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
        "CMAKE_INSTALL_RPATH": f"$ORIGIN;{tools}/lib",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{tools}/lib",  # or the last link fails on libgomp
        "GGML_NATIVE": "OFF",
        "GGML_BACKEND_DL": "ON",
        **{f"GGML_{name}": "ON" if feature in cpu_features else "OFF" for feature, name in _CPU_OPTIONS.items()},
        # The first would download its web page, and the second lets it download models.
        **dict.fromkeys(("LLAMA_USE_PREBUILT_UI", "LLAMA_OPENSSL", "LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES"), "OFF"),
    }
    if capabilities:
        options |= {
            "GGML_CUDA": "ON",
            "GGML_CUDA_NCCL": "OFF",
            # Real code only: PTX from a newer toolkit does not load on an older driver.
            "CMAKE_CUDA_ARCHITECTURES": ";".join(f"{major}{minor}-real" for major, minor in capabilities),
            "CMAKE_CUDA_COMPILER": f"{tools}/bin/nvcc",
            "CMAKE_CUDA_HOST_COMPILER": f"{gnu}-g++",
            "CUDAToolkit_ROOT": tools,
        }
    return [f"-D{name}={value}" for name, value in options.items()]
