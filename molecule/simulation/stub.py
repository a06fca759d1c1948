"""Builds the NVML stub, on the controller."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

_DEVELOPMENT = Path(__file__).parents[2] / "build/dev"


def build(folder: Path) -> Path:
    header = next(_DEVELOPMENT.glob("lib/*/site-packages/nvidia/nvml_dev/include/nvml.h"))
    library = folder / "libnvidia-ml.so.1"
    options = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{header.parent}", f"-Wl,-soname,{library.name}"]
    subprocess.run(["gcc", *options, "-o", str(library), str(Path(__file__).with_name("nvml_stub.c"))], check=True)
    # The survey only loads this one. Tests with real engines put NVIDIA's own stub in its place.
    subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", str(folder / "libcuda.so.1")], check=True)
    return library


if __name__ == "__main__":
    build(Path(sys.argv[1]))
