"""As in the fork, the kernel is compiled only if 7.0 survives a filter, and the binding names it either way."""

import importlib.util
import os
import subprocess
from pathlib import Path

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

LOADED_LATER = ("vllm.vllm_flash_attn._vllm_fa2_C", "flash_attn_v100.paged_kv_utils", "flash_qla.sm70.gdn")


class BuildAndImport(BuildExtension):
    def run(self):
        super().run()
        spec = importlib.util.spec_from_file_location("_sm70_imported", self.get_ext_fullpath("vllm._sm70_imported"))
        importlib.util.module_from_spec(spec)


options = os.environ.get("CMAKE_ARGS", "").split()
subprocess.run(["cmake", "-S", ".", "-B", "cloned", "-G", "Ninja", *options], check=True)
subprocess.run(["cmake", "--build", "cloned", "--target", "install"], check=True)
wanted = set(os.environ["TORCH_CUDA_ARCH_LIST"].split(";")) & set(Path("architectures").read_text().split())
setup(
    name="tiny-fork",
    version="1.0",
    packages=["vllm", "flash_attn_v100"],
    package_data={"vllm": ["libinstalled.so"]},
    install_requires=Path("requirements/cuda.txt").read_text().replace("[cu13]", "[cu12]").splitlines(),
    ext_modules=[
        CUDAExtension("vllm._C", ["binding.cpp", *(["kernel.cu"] if "7.0" in wanted else [])]),
        CUDAExtension("vllm._sm70_sampler_C", ["operators.cpp"]),
        CUDAExtension("vllm._sm70_imported", ["imported.cpp"]),
        *(CUDAExtension(name, ["kernel.cu"]) for name in LOADED_LATER),
    ],
    cmdclass={"build_ext": BuildAndImport},
    entry_points={"console_scripts": ["vllm = vllm:main"]},
)
