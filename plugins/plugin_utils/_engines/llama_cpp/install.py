"""llama.cpp from source, for exactly the cards that it will run on."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..._install.jobs import Job, Step
from ..._install.toolchain import Toolchain, described, local_paths
from ..._types.cards import dotted
from ..._types.downloads import Download
from ..._types.problems import GIB, listed
from ..._types.variant import Capability, Git, LockFile, Url, source_key
from .variants import LlamaCppVariant

_GIB_FOR_A_COMPILER = 2
# llama.cpp assumes all of these, and the old servers that hold old cards often lack some.
_CPU_OPTIONS = {"sse4_2": "SSE42", "avx": "AVX", "avx2": "AVX2", "bmi2": "BMI2", "fma": "FMA", "f16c": "F16C"}
# It assumes none of these. AMX is left out, since it keeps layers in RAM in a form that a card cannot help with.
_WIDE_OPTIONS = {
    "AVX_VNNI": {"avx_vnni"},
    "AVX512": {"avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw"},
    "AVX512_VBMI": {"avx512vbmi"},
    "AVX512_VNNI": {"avx512_vnni"},
    "AVX512_BF16": {"avx512_bf16"},
}
_CORE_MINUTES, _CORE_MINUTES_FOR_A_CARD = 16, 80


def package_job(variant: LlamaCppVariant, toolchain: Toolchain) -> Job:
    assert isinstance(variant.source, LockFile)
    return toolchain.from_conda(f"Install llama.cpp {variant.version}", variant.source.name, "llama-server", 2 * GIB)


def build_job(variant: LlamaCppVariant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Job:
    assert isinstance(variant.source, Git | Url)
    kind = "cpu" if not variant.cuda else "cuda12" if variant.cuda < "13" else "cuda13"
    title = f"Install the compilers for {f'CUDA {kind[4:]}' if variant.cuda else 'the CPU'}"
    compilers = toolchain.from_conda(title, f"compilers-{kind}", "cmake", (4 if variant.cuda else 2) * GIB)
    tools, builder = compilers.folder, toolchain.builder
    folder, options = _folder_and_options(variant, tools, capabilities, toolchain)
    build_folder = toolchain.build_folder(folder)
    tree, build = f"{build_folder}/source", f"{build_folder}/build"
    make = toolchain.run(tools, "build_llama_cpp", tree, build, *options)
    check = Step("check", toolchain.run(tools, "check_llama_cpp", folder, tools, *map(dotted, capabilities)), builder)
    sources = described(variant.source, variant.second_source)
    download = Download(f"the source of llama.cpp {variant.version}", "source", {"sources": sources})
    targets = listed(f"sm_{major}{minor}" for major, minor in capabilities) if variant.cuda else "the CPU"
    return Job(
        title=f"Build llama.cpp {variant.version} for {targets}{', with TLS' if variant.tls else ''}",
        folder=folder,
        steps=[
            toolchain.fetch_step("source", tools, tree, "sources.json", builder),
            Step("compile", toolchain.run(tools, "compile", str(_GIB_FOR_A_COMPILER), *make), builder),
            Step("install", ["cp", "--recursive", "--no-dereference", f"{build}/bin", folder]),
            check,
        ],
        files=["bin/llama-server"],
        disk=(2 + len(capabilities)) * GIB,
        minutes=(_CORE_MINUTES + _CORE_MINUTES_FOR_A_CARD * len(capabilities))
        // toolchain.compilers_at_once(_GIB_FOR_A_COMPILER)
        + 1,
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


def _folder_and_options(
    variant: LlamaCppVariant, tools: str, capabilities: Sequence[Capability], toolchain: Toolchain
) -> tuple[str, list[str]]:
    """A build that lacks the widest instructions or the tuning stays, since making it anew gains little."""
    features = toolchain.machine.cpu_features
    plain = _cmake_options(tools, capabilities, features)
    wide = [f"-DGGML_{name}=ON" for name, needed in _WIDE_OPTIONS.items() if needed <= {*features}]
    # Worth several percent on a CPU. It adds no instructions, so the build can still go to other hosts.
    tuned = [] if capabilities else [f"-DCMAKE_{language}_FLAGS=-mtune=native" for language in ("C", "CXX")]
    own = [
        *(["-DLLAMA_OPENSSL=ON", f"-DOPENSSL_ROOT_DIR={tools}"] if variant.tls else []),
        *variant.build_args,
    ]  # the last wins
    builds = [
        (toolchain.folder(f"llama_cpp-{variant.version}", source_key(variant.source), options), options)
        for options in ([*plain, *first, *second, *own] for first in (wide, []) for second in (tuned, []))
    ]
    return next((build for build in builds if build[0] in toolchain.finished), builds[0])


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
        # The first would download its web page, and the second is only for a model that serves TLS.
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
