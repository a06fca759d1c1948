"""`compile_kernels.py CAPABILITY [--nvcc] [--pinned]` makes a kernel with each compiler that a start of vLLM can use.

It goes through the same libraries as a start, and needs no card. Those of a release that is not pinned may be called
in another way, which is no reason to refuse it.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import re
import runpy
import subprocess
import sys
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...._gpu.libraries import loads

_TRITON = """
import triton
import triton.language as tl

@triton.jit
def double(values):
    places = values + tl.arange(0, 32)
    tl.store(places, tl.load(places) * 2)
"""
_TILELANG = """
import tilelang.language as T

@T.prim_func
def double(values: T.Tensor((32,), "float16")):
    with T.Kernel(1, threads=32):
        for place in T.Parallel(32):
            values[place] += values[place]
"""
_CUDA = """
#include <cuda_fp16.h>
extern "C" __global__ void twice(__half *values) { values[threadIdx.x] = __hadd(values[0], values[0]); }
"""
_FLASHINFER = """
#include <flashinfer/vec_dtypes.cuh>
#include <iostream>
#include "tvm_ffi_utils.h"
__global__ void fill(half *values) {
  flashinfer::vec_t<half, 8> some;
  some.fill(1);
  some.store(values);
}
void run(half *values) { fill<<<1, 1>>>(values); std::cout << cudaGetLastError(); }
"""
_WITH_FLASHINFER = (7, 5)
_WITH_TILELANG = (7, 0)  # the fork reads the prompts of Qwen3.5 and 3.6 with it


def written(name: str, text: str) -> Path:
    path = Path.home() / name
    path.write_text(text)
    return path


def with_triton(major: int, minor: int) -> int:
    triton = importlib.import_module("triton")
    source = triton.compiler.ASTSource(
        runpy.run_path(str(written("double.py", _TRITON)))["double"], {"values": "*fp16"}
    )
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", major * 10 + minor, 32)
    if loads("libcuda.so.1"):  # it compiles its way to the driver with the C compiler
        importlib.import_module("triton.backends.nvidia.driver").CudaUtils()
    return len(triton.compile(source, target=target).asm["cubin"])


def with_tilelang(major: int, minor: int) -> int:
    tilelang = importlib.import_module("tilelang")
    kernel = runpy.run_path(str(written("tiles.py", _TILELANG)))["double"]
    with tilelang.tvm.target.Target({"kind": "cuda", "arch": f"sm_{major}{minor}"}) as target:
        return len(tilelang.lower(kernel, target=target, enable_device_compile=True).kernel_source)


def with_nvrtc(major: int, minor: int) -> int:
    compiler: Any = importlib.import_module("humming.jit.compiler")
    compiler.current_device = SimpleNamespace(is_ppu=False)  # its one question to the card
    return os.path.getsize(compiler.NVRTCCompiler.compile(_CUDA, f"{major}{minor}", None))


def with_flashinfer(major: int, minor: int) -> int:
    os.environ["FLASHINFER_CUDA_ARCH_LIST"] = f"{major}.{minor}{'a' if major >= 9 else ''}"
    kernel = importlib.import_module("flashinfer.jit").gen_jit_spec("check", [written("fill.cu", _FLASHINFER)])
    kernel.build(verbose=False)
    return _loaded(kernel.jit_library_path)


def with_nvcc(major: int, minor: int) -> int:
    home, library = os.environ["CUDA_HOME"], Path.home() / "twice.so"
    options = [f"-arch=sm_{major}{minor}", "-shared", "-Xcompiler=-fPIC", f"-I{home}/include", "-o", str(library)]
    done = subprocess.run([f"{home}/bin/nvcc", *options, written("twice.cu", _CUDA)], capture_output=True, text=True)
    if done.returncode:
        raise OSError(done.stderr)
    return _loaded(library)


def _loaded(library: Path) -> int:
    """After torch, as in a start, so that a toolkit whose runtime is not torch's fails here."""
    importlib.import_module("torch")
    ctypes.CDLL(str(library), os.RTLD_LAZY)
    return library.stat().st_size


def main(capability: str, *switches: str) -> None:
    warnings.simplefilter("ignore")  # torch's, that it finds no card, would be taken for the cause
    major, minor = map(int, capability.split("."))
    has = {name: bool(importlib.util.find_spec(name)) for name in ("triton", "humming", "flashinfer", "tilelang")}
    is_modern, has_nvcc = (major, minor) >= _WITH_FLASHINFER, "--nvcc" in switches
    compilers = {
        "Triton": has["triton"] and with_triton,
        "NVRTC": has["humming"] and is_modern and with_nvrtc,
        "nvcc": has_nvcc and with_nvcc,
        "TileLang": has_nvcc and has["tilelang"] and (major, minor) == _WITH_TILELANG and with_tilelang,
        "FlashInfer": has_nvcc and has["flashinfer"] and is_modern and with_flashinfer,
    }
    for name, compile_one in compilers.items():
        try:
            if compile_one:
                print(f"{name} made {compile_one(major, minor)} bytes for sm_{major}{minor}", flush=True)
        except Exception as failure:
            if isinstance(failure, (AttributeError, TypeError, ModuleNotFoundError)) and "--pinned" not in switches:
                print(f"{name} is not checked, as this release is called in another way ({failure!r}).", flush=True)
                continue
            lines = str(failure).splitlines() or [repr(failure)]
            cause = next((line for line in lines if re.search(r"error:|fatal|not found", line)), lines[0])[-300:]
            sys.exit(
                f"error: {name} cannot make a kernel for compute capability {capability}, with CUDA_HOME "
                f"{os.environ.get('CUDA_HOME')}. If the model sets that or its sandbox, take it out: {cause}\n"
                f"{traceback.format_exc()}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
