"""`check_vllm.py [TOOLCHAIN CUDA CAPABILITY...]` proves that this Python's vLLM is whole, and has code for these cards.

A bare `import vllm` proves nothing: a build without a card's code imports, and dies at its first kernel.
"""

from __future__ import annotations

import ctypes
import importlib
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from ...cuda_code import STUB_DRIVER, lacking, listing
from .vllm_wheel import EXTRA_PACKAGES


def check_compiler() -> None:
    """Triton compiles against Python while a model loads."""
    compiler = str(Path(sys.prefix, "bin/gcc"))
    argv = [compiler, "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc", "-", "-o", "/dev/null"]
    subprocess.run(argv, input=b"#include <Python.h>\n", check=True)


def load_driver(toolchain: Path) -> None:
    """The host's own where there is one, as an old one may lack a function. Loading it touches no card."""
    try:
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    except OSError:
        ctypes.CDLL(str(toolchain / STUB_DRIVER), ctypes.RTLD_GLOBAL)


def check_whole(name: str) -> None:
    try:
        importlib.import_module(name)  # which resolves every symbol
    except ImportError as failure:
        cause = str(failure).rpartition(".so: ")[2]
        if re.match(r"undefined symbol: cu[A-Z]", cause):
            sys.exit(f"error: the NVIDIA driver is too old for {name}. Upgrade it, to R580 for a V100: {cause}")
        # A library of torch operators is no module, and Python says so only after it has loaded whole.
        if "does not define module export function" not in cause:
            sys.exit(f"error: {name} is not whole: {cause}")


def check_volta_libraries(toolchain: Path, site: Path, capabilities: list[str]) -> None:
    """The sm70 fork loads these only for the model that needs them."""
    if "7.0" not in capabilities or not (site / "flash_attn_v100").is_dir():
        return
    # In a build for newer cards too, the last is stock vLLM's.
    patterns = [
        "flash_attn_v100/*.so",
        "flash_qla/**/*.so",
        *(["vllm/*/_vllm_fa2_C*.so"] if capabilities == ["7.0"] else []),
    ]
    for library in (path for pattern in patterns for path in sorted(site.glob(pattern))):
        name = library.name.partition(".")[0]
        try:
            ctypes.CDLL(str(library), os.RTLD_NOW)
        except OSError as failure:
            sys.exit(f"error: {name} is not whole: {str(failure).rpartition('.so: ')[2]}")
        if lacking(listing(toolchain, [library]), ["7.0"]):
            sys.exit(f"error: {name} holds no code for compute capability 7.0")


def extra_modules() -> list[str]:
    """The top modules of the variant's further packages, and all their extensions."""
    record = Path(sys.prefix, EXTRA_PACKAGES)
    files = [
        file
        for name in (record.read_text().split() if record.exists() else [])
        for file in importlib.metadata.files(name) or []
    ]
    tops = [file for file in files if file.suffix == ".py" and file.parts[1:] in ((), ("__init__.py",))]
    modules = [str(file).partition(".")[0] for file in [*tops, *(file for file in files if file.suffix == ".so")]]
    names = [re.sub("/__init__$", "", module).replace("/", ".") for module in modules]
    return [name for name in names if all(map(str.isidentifier, name.split(".")))]


def check_cards(toolchain: Path, cuda: str, capabilities: list[str]) -> None:
    load_driver(toolchain)
    torch = importlib.import_module("torch")
    package = Path(sysconfig.get_path("platlib"), "vllm")
    # Their names differ from release to release.
    extensions = [path for start in ("_C", "_moe_C", "_sm70") for path in sorted(package.glob(f"{start}*.so"))]
    names = [f"vllm.{path.name.partition('.')[0]}" for path in extensions]
    for name in [*names, *filter(importlib.util.find_spec, ["flash_attn_v100"]), *extra_modules()]:
        check_whole(name)
    check_volta_libraries(toolchain, package.parent, capabilities)
    code = {"vLLM": listing(toolchain, package.glob("_C*.so")), "torch": torch._C._cuda_getArchFlags() or ""}
    for owner, text in code.items():
        if missing := lacking(text, capabilities):
            sys.exit(f"error: this {owner} holds no code for compute capability {', '.join(missing)}")
    if str(torch.version.cuda).partition(".")[0] != cuda.partition(".")[0]:
        sys.exit(f"error: this torch is built with CUDA {torch.version.cuda}, and its variant says {cuda}")


if __name__ == "__main__":
    check_compiler()
    if sys.argv[1:]:
        check_cards(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    else:
        for module in extra_modules():
            check_whole(module)
