"""`check_vllm.py [TOOLCHAIN CUDA CAPABILITY...]` proves that this Python's vLLM is whole, and has code for these cards.

A bare `import vllm` proves nothing: a build without a card's code imports, and dies at its first kernel.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import subprocess
import sys
import sysconfig
from pathlib import Path

from .cuda_code import STUB_DRIVER, lacking, listing


def check_compiler() -> None:
    """Triton compiles against Python while a model loads."""
    compiler = str(Path(sys.prefix, "bin/gcc"))
    argv = [compiler, "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc", "-", "-o", "/dev/null"]
    subprocess.run(argv, input=b"#include <Python.h>\n", check=True)


def check_cards(toolchain: Path, cuda: str, capabilities: list[str]) -> None:
    ctypes.CDLL(str(toolchain / STUB_DRIVER), ctypes.RTLD_GLOBAL)
    torch = importlib.import_module("torch")
    package = Path(sysconfig.get_path("platlib"), "vllm")
    # Their names differ from release to release.
    extensions = [path for start in ("_C", "_moe_C", "_sm70") for path in sorted(package.glob(f"{start}*.so"))]
    names = [f"vllm.{path.name.partition('.')[0]}" for path in extensions]
    for name in [*names, *filter(importlib.util.find_spec, ["flash_attn_v100"])]:
        try:
            importlib.import_module(name)  # which resolves every symbol
        except ImportError as failure:
            sys.exit(f"error: {name} is not whole: {str(failure).rpartition('.so: ')[2]}")
    code = {"vLLM": listing(toolchain, package.glob("_C*.so")), "torch": torch._C._cuda_getArchFlags() or ""}
    for owner, text in code.items():
        if missing := lacking(text, capabilities):
            sys.exit(f"error: this {owner} holds no code for compute capability {', '.join(missing)}")
    if str(torch.version.cuda).partition(".")[0] != cuda.partition(".")[0]:
        sys.exit(f"error: this torch is built with CUDA {torch.version.cuda}, and its row says {cuda}")


if __name__ == "__main__":
    check_compiler()
    if sys.argv[1:]:
        check_cards(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
