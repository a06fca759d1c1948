"""As in the fork, the kernel is compiled only if 7.0 survives a filter, and the binding names it either way."""

import os
import subprocess
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

subprocess.run(["cmake", "-S", ".", "-B", "cloned", "-G", "Ninja"], check=True)
wanted = set(os.environ["TORCH_CUDA_ARCH_LIST"].split(";")) & set(Path("architectures").read_text().split())
setup(
    name="tiny-fork",
    version="1.0",
    packages=["vllm"],
    install_requires=["torch==2.10.0"],
    ext_modules=[
        CUDAExtension("vllm._C", ["binding.cpp", *(["kernel.cu"] if "7.0" in wanted else [])]),
        CUDAExtension("vllm._sm70_sampler_C", ["operators.cpp"]),
    ],
    cmdclass={"build_ext": BuildExtension},
    entry_points={"console_scripts": ["vllm = vllm:main"]},
)
