"""`gpu_kit.py UV PYTHON NGINX SOURCE KIT` packs what `make test-gpu` needs, but for the driver and a CUDA toolkit."""

import re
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
    "site-packages",
    "test",
)
DEBIAN_PACKAGES = "systemd,dbus-daemon,dbus-system-bus-common"
DEBIAN_PROGRAMS = (
    "lib/systemd/systemd",
    "lib/systemd/systemd-journald",
    "bin/systemctl",
    "bin/journalctl",
    "usr/bin/systemd-run",
    "usr/bin/dbus-daemon",
)
DEBIAN_LIBRARIES = ("lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu/systemd")
LOADER = "ld-linux-x86-64.so.2"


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
    subprocess.run(["strip", "--strip-debug", kit / "bin/python3", *kit.glob("lib/*/lib-dynload/*.so")], check=True)


def add_nginx(nginx: Path, kit: Path) -> None:
    """Its other libraries are Python's too."""
    copy(nginx / "sbin/nginx", kit / "sbin/nginx")
    for library in nginx.glob("lib/libpcre2-8.so*"):
        copy(library, kit / "lib" / library.name)


def add_systemd(kit: Path) -> None:
    """Debian 12's, with its own C library. Debian deletes old versions, so its signature stands in for a pin."""
    with tempfile.TemporaryDirectory() as scratch:
        extract = ["mmdebstrap", "--quiet", "--variant=extract", f"--include={DEBIAN_PACKAGES}", "bookworm"]
        archive = subprocess.run(extract, stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-x", "--exclude=./dev", "-C", scratch], input=archive, check=True)
        debian, target = Path(scratch), kit / "systemd"
        loader = debian / DEBIAN_LIBRARIES[0] / LOADER
        search = ":".join(str(debian / folder) for folder in DEBIAN_LIBRARIES)
        copy(loader, target / "lib" / LOADER)
        for program in (debian / name for name in DEBIAN_PROGRAMS):
            copy(program, target / "bin" / program.name)
            listing = subprocess.check_output([loader, "--library-path", search, "--list", program], text=True)
            for name, path in re.findall(r"\t(lib\S+) => (.+) \(0x", listing):
                copy(Path(path).resolve(), target / "lib" / name)
        for unit in debian.glob("lib/systemd/system/*.target"):
            copy(unit, target / "units" / unit.name)
        for name in ("system.conf", "system.d/org.freedesktop.systemd1.conf"):
            copy(debian / "usr/share/dbus-1" / name, target / "dbus" / name)


def add_packages(uv: str, python: Path, kit: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--quiet", "--system-certs", "--no-deps", "--require-hashes", f"--python={python}/bin/python3"]
        lock = ROOT / "requirements/gpu-kit.pip.txt"
        subprocess.run([uv, "pip", "install", *options, f"--target={scratch}", "-r", lock], check=True)
        for path in Path(scratch).iterdir():
            if not path.name.startswith(("ansible_test", "bin", "cmake", "ninja")):
                copy(path, kit / "lib/python3.12/site-packages" / path.name, "__pycache__")
        copy(Path(scratch, "bin/ninja"), kit / "bin/ninja")
        copy(Path(scratch, "cmake/data/bin/cmake"), kit / "bin/cmake")
        for folder in Path(scratch).glob("cmake/data/share/cmake-*"):
            copy(folder, kit / "share" / folder.name, "Help")


def main(uv: str, python: Path, nginx: Path, source: Path, kit: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    add_source(source, kit)
    add_python(python, kit)
    add_packages(uv, python, kit)
    add_nginx(nginx, kit)
    add_systemd(kit)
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
