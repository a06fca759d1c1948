"""`gpu_kit.py UV PYTHON SOURCE KIT` packs all that `make test-gpu` needs, but for the driver and a CUDA toolkit."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIMIT = 64 * 2**20
BUILD_READS = "CMakeLists.txt LICENSE app cmake common ggml include licenses scripts src tools ui/apps/chat vendor"
OTHER_BACKENDS = "cann et hexagon metal opencl openvino sycl virtgpu vulkan webgpu"
PYTHON_NEEDS = "libbz2 libcrypto libexpat libffi liblzma libssl libuuid libz libgcc_s"
UNUSED_IN_PYTHON = (
    "__pycache__",
    "config-3*",
    "ensurepip",
    "idlelib",
    "lib2to3",
    "pydoc_data",
    "site-packages",
    "test",
)


def copy(source: Path, target: Path, *left_out: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(*left_out))
    else:
        shutil.copy(source, target, follow_symlinks=False)


def add_source(source: Path, kit: Path) -> None:
    for name in BUILD_READS.split():
        copy(source / name, kit / "llama.cpp" / name, "*.md", *(f"ggml-{one}" for one in OTHER_BACKENDS.split()))


def add_python(python: Path, kit: Path) -> None:
    copy((python / "bin/python3").resolve(), kit / "bin/python3")
    copy(python / "lib/python3.12", kit / "lib/python3.12", *UNUSED_IN_PYTHON)
    for library in [path for name in PYTHON_NEEDS.split() for path in python.glob(f"lib/{name}.so*")]:
        copy(library, kit / "lib" / library.name)


def add_packages(uv: str, python: Path, kit: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--quiet", "--system-certs", "--no-deps", "--require-hashes", f"--python={python}/bin/python3"]
        lock = ROOT / "requirements/gpu-kit.pip.txt"
        subprocess.run([uv, "pip", "install", *options, f"--target={scratch}", "-r", lock], check=True)
        for name in ("jinja2", "markupsafe", "pynvml.py"):
            copy(Path(scratch, name), kit / "lib/python3.12/site-packages" / name, "__pycache__")
        copy(Path(scratch, "bin/ninja"), kit / "bin/ninja")
        copy(Path(scratch, "cmake/data/bin/cmake"), kit / "bin/cmake")
        for folder in Path(scratch).glob("cmake/data/share/cmake-*"):
            copy(folder, kit / "share" / folder.name, "Help")


def main(uv: str, python: Path, source: Path, kit: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    add_source(source, kit)
    add_python(python, kit)
    add_packages(uv, python, kit)
    archive = kit.with_suffix(".tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=6) as packed:
        packed.add(kit, ".")
    if (size := archive.stat().st_size) > LIMIT:
        archive.unlink()
        sys.exit(f"The kit takes {size / 2**20:.0f} MiB, and the limit is {LIMIT // 2**20}.")
    print(
        f"{archive} takes {size / 2**20:.0f} MiB. Bring it to the same place in a checkout on the machine with a card."
    )


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
