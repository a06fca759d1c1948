"""All that differs between distributions. docs/distributions.md says which have been run, and which only read about."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Mapping

DRIVER_SOURCES = ("distribution", "nvidia")


@dataclass(frozen=True)
class Distribution:
    family: str = ""
    package_manager: str | None = None
    ca_bundle: str | None = None
    venv_package: str | None = None  # where Python comes without `ensurepip`
    origin: str | None = None  # of its own apt archive
    driver_components: tuple[str, ...] = ()  # of that archive
    headers: tuple[str, ...] = ()  # the names that a kernel's may have
    signing_certificate: str = "/var/lib/dkms/mok.pub"  # with which DKMS signs modules
    nvidia_folder: str | None = None  # in NVIDIA's repository
    nvidia_key: str | None = None


_DEBIAN = Distribution(
    family="debian",
    package_manager="apt",
    ca_bundle="/etc/ssl/certs/ca-certificates.crt",
    venv_package="python3-venv",
    origin="Debian",
    driver_components=("contrib", "non-free", "non-free-firmware"),
    headers=("linux-headers-{}", "proxmox-headers-{}"),
)
_UBUNTU = replace(
    _DEBIAN,
    family="ubuntu",
    origin="Ubuntu",
    driver_components=("restricted", "multiverse"),
    headers=("linux-headers-{}",),
    signing_certificate="/var/lib/shim-signed/mok/MOK.der",
)
_RHEL = Distribution(
    family="rhel",
    package_manager="dnf",
    ca_bundle="/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    headers=("kernel-devel-{}",),
)
DISTRIBUTIONS = {
    "debian": _DEBIAN,
    "debian 12": replace(_DEBIAN, nvidia_folder="debian12", nvidia_key="3bf863cc.pub"),
    "debian 13": replace(_DEBIAN, nvidia_folder="debian13", nvidia_key="8793F200.pub"),
    "ubuntu": _UBUNTU,
    "ubuntu 20.04": replace(_UBUNTU, nvidia_folder="ubuntu2004", nvidia_key="3bf863cc.pub"),
    "ubuntu 22.04": replace(_UBUNTU, nvidia_folder="ubuntu2204", nvidia_key="3bf863cc.pub"),
    "ubuntu 24.04": replace(_UBUNTU, nvidia_folder="ubuntu2404", nvidia_key="3bf863cc.pub"),
    "ubuntu 26.04": replace(_UBUNTU, nvidia_folder="ubuntu2604", nvidia_key="60DF8A40.pub"),
    "rhel": _RHEL,
    "rhel 9": replace(_RHEL, nvidia_folder="rhel9", nvidia_key="D42D0685.pub"),
    "rhel 10": replace(_RHEL, nvidia_folder="rhel10", nvidia_key="CDF6BA43.pub"),
    "": Distribution(),
}


def identify(os_release: Mapping[str, str]) -> str:
    """Its key in the table. A derivative with versions of its own gets its family's general entry."""
    name, like, version = (os_release.get(key, "").strip("\"'") for key in ("ID", "ID_LIKE", "VERSION_ID"))
    family = next((word for word in [name, *like.split()] if word in DISTRIBUTIONS), "")
    exact = f"{family} {version.partition('.')[0] if family == 'rhel' else version}"
    return exact if exact in DISTRIBUTIONS else family
