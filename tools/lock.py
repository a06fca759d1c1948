"""Write the lock files: what hosts install, and what the tests run on. They hold hashes and no address.

`python tools/lock.py [NAME...]` renews the named locks, or all. Changing a host lock gives its users a new install.
"""

import asyncio
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import rattler
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
HOSTS = ROOT / "plugins/plugin_utils/_install/locks"
VLLM, LLAMA_CPP = (ROOT / f"plugins/plugin_utils/_engines/{name}/locks" for name in ("vllm", "llama_cpp"))
TESTS = ROOT / "requirements"
HEADER = "# Written by tools/lock.py."
LEAST_GLIBC = "2.31"  # Ubuntu 20.04

BUILD_TOOLS = ["python 3.12.*", "gcc 14.*", "gxx 14.*", "sysroot_linux-64 2.28.*", "cmake", "ninja", "ccache", "git"]
CUDA_TOOLS = ["cuda-nvcc", "cuda-cudart-dev", "libcublas-dev", "cuda-driver-dev", "cuda-nvml-dev", "cuda-cuobjdump"]
# nvcc 13.2 miscompiles llama.cpp's IQ1_S, IQ2_S and IQ3_S: https://github.com/ggml-org/llama.cpp/issues/28581
CUDA_13 = "cuda-version 13.1.*"
FOR_VLLM = ["cuda-libraries-dev", "cuda-nvtx-dev", "patch"]
FOR_KERNELS = [
    "cuda-nvcc-impl",
    "cuda-nvrtc-dev",
    "cuda-cuobjdump",
    "cuda-driver-dev",
    "libcublas-dev",
    "libcurand-dev",
]

CONDA = {
    LLAMA_CPP / "compilers-cpu.conda.txt": BUILD_TOOLS,
    LLAMA_CPP / "compilers-cuda12.conda.txt": [*BUILD_TOOLS, *CUDA_TOOLS, "cuda-version 12.9.*"],
    LLAMA_CPP / "compilers-cuda13.conda.txt": [*BUILD_TOOLS, *CUDA_TOOLS, CUDA_13],
    # For building vLLM, and for the fork, which also compiles kernels while it runs.
    VLLM / "toolkit-cuda12.conda.txt": [*BUILD_TOOLS, *CUDA_TOOLS, *FOR_VLLM, "cuda-version 12.8.*"],
    VLLM / "toolkit-cuda13.conda.txt": [*BUILD_TOOLS, *CUDA_TOOLS, *FOR_VLLM, CUDA_13],
    # For the kernels that stock vLLM compiles while it runs. The C++ compiler is its own.
    VLLM / "jit-cuda129.conda.txt": [*FOR_KERNELS, "cuda-version 12.9.*"],
    VLLM / "jit-cuda130.conda.txt": [*FOR_KERNELS, "cuda-version 13.0.*"],
    VLLM / "inspect.conda.txt": ["cuda-cuobjdump", "cuda-driver-dev", "cuda-version 12.9.*"],
    HOSTS / "python.conda.txt": ["python 3.12.*"],
    HOSTS / "nginx.conda.txt": ["nginx 1.30.*"],
    LLAMA_CPP / "llama-cpu.conda.txt": ["llama.cpp ==9222 cpu*"],
    LLAMA_CPP / "converter.conda.txt": ["python 3.12.*", "pytorch * cpu_generic*", "numpy"],
    # Triton and Inductor compile C and C++ while the model loads.
    VLLM / "vllm.conda.txt": ["python 3.12.*", "gcc 14.*", "gxx 14.*", "sysroot_linux-64 2.28.*"],
    TESTS / "python3.8.conda.txt": ["python 3.8.*"],
    TESTS / "python3.13.conda.txt": ["python 3.13.*"],
}
QUIET = "cryptography<51"  # from 51 on, each Ansible command begins with a warning about DSA
# Lock file: the Python that it is for, what to resolve, and options for uv.
WHEELS: dict[Path, tuple[str, list[str], *tuple[str, ...]]] = {
    HOSTS / "tools.pip.txt": ("3.8", ["uv", "py-rattler==0.25.0", "certifi"]),
    TESTS / "gpu-kit.pip.txt": ("3.12", ["cmake", "ninja", "nvidia-ml-py", "ansible-core<2.20", QUIET]),
    TESTS / "templates.pip.txt": ("3.12", ["trl==1.20.0"], "--no-deps"),
    HOSTS / "relay.pip.txt": ("3.12", ["aiohttp", "msgspec", "prometheus-client", "uvloop"]),
    HOSTS / "hub.pip.txt": ("3.12", ["huggingface-hub"]),
    LLAMA_CPP / "converter.pip.txt": ("3.12", ["transformers", "sentencepiece", "protobuf", "requests"]),
    VLLM / "vllm-stock.pip.txt": ("3.12", ["vllm==0.34.0"]),
    # With the packages of its time: it sets no upper limits, and a later transformers breaks some of its models.
    VLLM / "vllm-cu12.pip.txt": ("3.12", ["vllm==0.19.1", "bitsandbytes"], "--exclude-newer=2026-04-25T00:00:00Z"),
    # The fork is in no index, so these are preferences: what it asks for otherwise wins. With the tools of its build.
    VLLM / "vllm-sm70.pip.txt": (
        "3.12",
        ["vllm==0.22.0", "build", "cmake", "patchelf", "setuptools-rust", "setuptools-scm", "wheel"],
        "--overrides=tools/sm70-overrides.txt",
        "--no-emit-package=vllm",
    ),
    # What vLLM's extra `audio` adds in either release. Their own dependencies are in its locks.
    VLLM / "audio.pip.txt": ("3.12", ["av", "resampy", "scipy<1.17", "soundfile", "soxr"], "--no-deps"),
    # In place of openai-harmony, which downloads gpt-oss's vocabulary at every start.
    VLLM / "harmony.pip.txt": ("3.12", ["oss-harmony"], "--no-deps"),
}
# Controllers run on whatever Python the machine has, so these pin versions and no files.
CONTROLLERS = {
    TESTS / "controller.txt": ("3.11", ["ansible-core<2.20", QUIET], ["pyproject.toml"]),
    TESTS / "dev.txt": ("3.11", ["ansible-core<2.20", QUIET], ["pyproject.toml", "--group=dev"]),
    TESTS / "newest.txt": ("3.13", [QUIET], ["pyproject.toml", "--group=scenarios"]),
    # Apart from dev.txt, since it holds ansible-lint and attrs back.
    TESTS / "importer.txt": ("3.11", ["ansible-core<2.20", QUIET, "galaxy-importer>=0.4.44"], []),
}


def compile_with_uv(requirements: list[str], python: str, *options: str) -> str:
    argv = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", f"--python-version={python}", *options]
    return subprocess.check_output(argv, input="\n".join(requirements), text=True, cwd=ROOT)


def conda_lines(specs: list[str]) -> list[str]:
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
        for name, version in (("__glibc", LEAST_GLIBC), ("__linux", "5.4"), ("__unix", "0"))
    ]
    solving = rattler.solve(["conda-forge"], specs, platforms=["linux-64", "noarch"], virtual_packages=system)
    return sorted(f"{r.subdir}/{r.file_name} {(r.sha256 or b'').hex()}" for r in asyncio.run(solving))


def wheel_lines(python: str, requirements: list[str], *options: str) -> list[str]:
    platform = f"--python-platform=x86_64-manylinux_{LEAST_GLIBC.replace('.', '_')}"
    options = (*options, platform, "--only-binary=:all:", "--format=pylock.toml")
    lock = tomllib.loads(compile_with_uv(requirements, python, *options))
    return [
        " ".join([f"{p['name']}=={p['version']}", *(f"--hash=sha256:{w['hashes']['sha256']}" for w in p["wheels"])])
        for p in lock["packages"]
    ]


def lines_of(lock: Path) -> list[str]:
    if lock in CONDA:
        return conda_lines(CONDA[lock])
    if lock in WHEELS:
        return wheel_lines(*WHEELS[lock])
    python, requirements, sources = CONTROLLERS[lock]
    return compile_with_uv(requirements, python, "--no-annotate", *sources).splitlines()


if __name__ == "__main__":
    for path in (*CONDA, *WHEELS, *CONTROLLERS):
        if not sys.argv[1:] or path.name in sys.argv[1:]:
            path.write_text("\n".join([HEADER, *lines_of(path), ""]))
            print(path.relative_to(ROOT), flush=True)
    os._exit(0)  # rattler's threads can abort a normal interpreter shutdown
