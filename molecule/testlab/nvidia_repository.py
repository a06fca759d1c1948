"""A signed apt repository of small packages, laid out and named like NVIDIA's for Debian."""

import tempfile
from pathlib import Path

from simulation import stub
from simulation.packaged_driver import KERNEL

from .apt_repository import new_key, package, release

VERSIONS = ("570.195.03", "580.95.05", "590.48.01")
SIMULATE = "cd /opt/simulation && python3 -B -m simulation.packaged_driver"
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_FABRIC_MANAGER = b"[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"


def _driver(folder, version, library):
    full = f"{version}-1"
    for kind, name, rival in [("closed", "kernel", "kernel-open"), ("open", "kernel-open", "kernel")]:
        scripts = {
            "postinst": f"{SIMULATE} build {version} {kind}",
            "prerm": f"rm -f /lib/modules/{KERNEL}/nvidia.txt",
        }
        yield package(folder, f"nvidia-{name}-dkms", full, {}, scripts, Conflicts=f"nvidia-{rival}-dkms")
    files = library_files(version, library)
    yield package(folder, "libnvidia-ml1", full, files, {"postinst": f"ldconfig; {SIMULATE} refresh"})
    yield package(
        folder, "nvidia-driver-cuda", full, {}, Depends=f"libnvidia-ml1 (= {full})", Recommends="nvidia-settings"
    )
    yield package(folder, "nvidia-settings", full, {})
    name = "nvidia-fabricmanager" + f"-{version[:3]}" * (version < "580")
    unit, one_of_them = {"usr/lib/systemd/system/nvidia-fabricmanager.service": _FABRIC_MANAGER}, "fabricmanager"
    yield package(folder, name, full, unit, Provides=one_of_them, Conflicts=one_of_them)


def build(root: Path) -> None:
    """The root is what `nvidia` in `llm_mirrors` names."""
    folder = root / "debian12/x86_64"
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        library = stub.build(Path(scratch))
        entries = [entry for version in VERSIONS for entry in _driver(folder, version, library)]
        entries += [package(folder, f"linux-headers-{KERNEL}", "1", {f"usr/lib/modules/{KERNEL}/build/Makefile": b""})]
    with new_key() as gpg:
        release(folder, {"Packages": entries}, gpg, Origin="NVIDIA")
        gpg("--output", folder / "3bf863cc.pub", "--armor", "--export")
        gpg("--output", folder / "key.gpg", "--export")
    key = "usr/share/keyrings/cuda-archive-keyring.gpg"
    entry = f"deb [signed-by=/{key}] file:///srv/nvidia/debian12/x86_64/ /\n".encode()
    files = {key: (folder / "key.gpg").read_bytes(), "etc/apt/sources.list.d/cuda-debian12-x86_64.list": entry}
    package(folder, "cuda-keyring", "1.1-1", files)


def library_files(version, library):
    return {
        f"{_LIBRARIES}/libnvidia-ml.so.{version}": library.read_bytes(),
        f"{_LIBRARIES}/libnvidia-ml.so.1": f"libnvidia-ml.so.{version}",
        f"{_LIBRARIES}/libcuda.so.1": library.with_name("libcuda.so.1").read_bytes(),
    }
