"""The CUDA toolkit with which vLLM compiles kernels, and the environment in which its compilers work."""

from __future__ import annotations

from dataclasses import replace

from ..._install.jobs import Install, Job, Step
from ..._install.toolchain import Toolchain
from ..._types.problems import GIB
from .variants import VllmVariant

GIB_FOR_A_COMPILER = 6
TARGET = "targets/x86_64-linux"  # where conda-forge has the headers and libraries
_WITHOUT_CXX = {"12.9": "jit-cuda129", "13.0": "jit-cuda130"}  # it has its own
# vLLM asks there whether FlashInfer may download kernels. This answers no at once.
_NO_DOWNLOADS = {"FLASHINFER_CUBINS_REPOSITORY": "file:///dev/null", "FLASHINFER_NO_DOWNLOAD": "1"}


def build_toolkit(variant: VllmVariant, toolchain: Toolchain) -> Job:
    """torch refuses to build with another major version of CUDA than its own."""
    major = (variant.cuda or "12").partition(".")[0]
    return toolchain.from_conda(f"Install the CUDA {major} toolkit", f"toolkit-cuda{major}", "nvcc", 7 * GIB)


def run_toolkit(variant: VllmVariant, toolchain: Toolchain) -> Job:
    name = None if variant.compiles_kernels or variant.can_be_built else _WITHOUT_CXX.get(variant.cuda or "")
    if name is None:
        return build_toolkit(variant, toolchain)
    return toolchain.from_conda(f"Install the CUDA {variant.cuda} toolkit", name, "nvcc", 3 * GIB)


def cuda_home(variant: VllmVariant, toolchain: Toolchain) -> Job:
    """Links that give the toolkit NVIDIA's layout, which is the only one that vLLM's compilers know."""
    toolkit = run_toolkit(variant, toolchain)
    links = {"bin": "bin", "nvvm": "nvvm", "include": f"{TARGET}/include", "lib64": f"{TARGET}/lib"}
    folder = toolchain.folder("cuda-home", toolkit.folder, links)
    steps = [Step(name, ["ln", "-s", f"{toolkit.folder}/{path}", f"{folder}/{name}"]) for name, path in links.items()]
    files = ["bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so"]
    return Job("Link that toolkit as CUDA_HOME", folder, steps, files, 0, runs_from=[toolkit])


def own_libstdcxx(folder: str) -> str:
    """For LD_PRELOAD. torch would load the system's first, which is too old for code that our GCC makes."""
    return f"{folder}/lib/libstdc++.so.6"


def with_compilers(job: Job, variant: VllmVariant, toolchain: Toolchain) -> Install:
    folder, program = job.folder, f"{job.folder}/bin/vllm"
    job = replace(job, runs_from=[cuda_home(variant, toolchain)] if variant.toolkit else [])
    paths = {"LD_PRELOAD": own_libstdcxx(folder)}
    if not variant.cuda:
        return Install(program, job, paths=paths)
    if variant.cuda.startswith("13"):  # NVRTC opens its second library by name
        paths["LD_LIBRARY_PATH"] = f"{folder}/lib/python3.12/site-packages/nvidia/cu13/lib"
    # With no toolkit, a folder without nvcc keeps vLLM from looking for the host's.
    home = variant.cuda_home or (cuda_home(variant, toolchain).folder if variant.toolkit else folder)
    env = {"CUDA_HOME": home, **(_NO_DOWNLOADS if variant.downloads_kernels else {})}
    if home != folder:
        paths["PATH"], env["CUDA_INC_PATH"] = f"{home}/bin", f"{home}/include"
        env["MAX_JOBS"] = str(toolchain.compilers_at_once(2 * GIB_FOR_A_COMPILER))  # half the RAM is for the models
    # Humming takes the newest toolkit that it finds, whatever CUDA_HOME says.
    hidden = [] if variant.cuda_home else toolchain.machine.toolkit_folders
    return Install(program, job, env, paths, hidden)
