"""A signed apt archive with the layout, names and dependencies of Ubuntu's kernels and NVIDIA drivers.

It comes in two states. The second has a new kernel, and new versions of the drivers with modules for that kernel only.
"""

import tempfile
from pathlib import Path

from simulation import stub
from simulation.packaged_driver import module_text

from .apt_repository import new_key, package, release
from .nvidia_repository import SIMULATE, library_files

KERNELS = ("99.0-1-generic", "99.0-2-generic")
VERSIONS = (("570.195.03", "580.95.05"), ("570.211.01", "580.105.08"))
COMPONENTS = ("main", "restricted", "multiverse")


def _kernel(folder, kernel, number):
    config = b'CONFIG_CC_VERSION_TEXT="x86_64-linux-gnu-gcc-99 (Ubuntu 99.1.0-1ubuntu1) 99.1.0"\n'
    files = {f"boot/vmlinuz-{kernel}": b"", f"boot/config-{kernel}": config, f"usr/lib/modules/{kernel}/kernel/a": b""}
    yield package(folder, f"linux-image-{kernel}", number, files)
    yield package(folder, f"linux-modules-extra-{kernel}", number, {})
    yield package(
        folder, "linux-image-generic", number, {}, Depends=f"linux-image-{kernel}, linux-modules-extra-{kernel}"
    )
    yield package(folder, f"linux-headers-{kernel}", number, {f"usr/lib/modules/{kernel}/build/Makefile": b""})
    yield package(folder, "linux-headers-generic", number, {}, Depends=f"linux-headers-{kernel}")
    yield package(folder, "gcc-99", "99.1.0", {})


def _driver(folder, version, series, kernel, number, library):
    full = f"{version}-0ubuntu1"

    def near(name):
        return f"{name}-{series} (<= {version}-1), {name}-{series} (>= {version})"

    def part(name, *depends, files=None, scripts=None):
        """Only one series can be installed."""
        exact = ", ".join(one if "(" in one else f"{one}-{series} (= {full})" for one in depends)
        fields = {
            **dict.fromkeys(("Provides", "Conflicts", "Replaces"), f"{name}-any"),
            **({"Depends": exact} if exact else {}),
        }
        return package(folder, f"{name}-{series}", full, files or {}, scripts, **fields)

    yield part("nvidia-kernel-common")
    refresh = {"postinst": f"ldconfig; {SIMULATE} refresh"}
    yield part(
        "libnvidia-compute", near("nvidia-kernel-common"), files=library_files(version, library), scripts=refresh
    )
    dkms = {"postinst": f"{SIMULATE} build {version} closed", "prerm": "rm -f /lib/modules/*/nvidia.txt"}
    yield part("nvidia-dkms", "nvidia-kernel-common", scripts=dkms)
    desktop = ("libnvidia-gl", "libnvidia-encode", "xserver-xorg-video-nvidia")
    for name in ("nvidia-utils", "nvidia-headless-no-dkms", *desktop):
        yield part(name, "libnvidia-compute")
    yield part("nvidia-headless", "nvidia-headless-no-dkms", "nvidia-dkms")
    yield part("nvidia-driver", *desktop, "nvidia-utils", near("nvidia-dkms"))
    name = f"linux-modules-nvidia-{series}"
    module = {f"usr/lib/modules/{kernel}/nvidia.txt": module_text(version, "closed").encode()}
    yield package(
        folder, f"{name}-{kernel}", number, module, Depends=f"linux-image-{kernel}, {near('nvidia-kernel-common')}"
    )
    provides = f"nvidia-dkms-{series} (= {version}-1)"
    yield package(folder, f"{name}-generic", number, {}, Depends=f"{name}-{kernel} (= {number})", Provides=provides)


def build(root: Path) -> None:
    """The states are the folders 1 and 2, and their key is beside them."""
    with tempfile.TemporaryDirectory() as scratch, new_key() as gpg:
        library = stub.build(Path(scratch))
        for state, (kernel, versions) in enumerate(zip(KERNELS, VERSIONS, strict=True), 1):
            (folder := root / str(state)).mkdir(parents=True)
            number = f"99.0-{state}.{state}"
            drivers = [
                entry
                for version in versions
                for series in (version[:3], f"{version[:3]}-server")
                for entry in _driver(folder, version, series, kernel, number, library)
            ]
            parts = zip(COMPONENTS, (list(_kernel(folder, kernel, number)), drivers, []), strict=True)
            indexes = {f"{name}/binary-amd64/Packages": entries for name, entries in parts}
            about = {
                "Suite": "noble",
                "Codename": "noble",
                "Architectures": "amd64",
                "Components": " ".join(COMPONENTS),
            }
            release(folder / "dists/noble", indexes, gpg, Origin="Ubuntu", **about)
        gpg("--output", root / "key.gpg", "--export")
