"""dnf. Our entry for NVIDIA's repository shows one version of the driver only, which is the pin."""

from __future__ import annotations

import re
import shutil
import urllib.parse
from pathlib import Path
from typing import Mapping, Sequence

from .._system.files import read_text
from .._system.urls import without_login
from .candidates import NVIDIA, DriverCandidate, Versions, driver_version
from .choice import DriverError
from .manager import HEADER, Failed, Files, PackageManager, Transaction, attempt, complaint, run

_FOLDER, _NAME = Path("/etc/yum.repos.d"), "gpulab-nvidia"
_DNF = ("dnf", "--setopt=install_weak_deps=False")
_UNVERSIONED = "egl* *selinux* dnf-plugin-nvidia"  # what the driver's packages may need from the same repository
_SECTION = re.compile(r"(?m)^(Installing|Upgrading|Downgrading|Removing)[\w /]*:\n((?: .*\n)+)")


class Dnf(PackageManager):
    @staticmethod
    def installed() -> dict[str, str]:
        lines = run("rpm", "-qa", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n").splitlines()
        return dict(line.split() for line in lines if len(line.split()) == 2)

    def _in_copy(self, candidate: DriverCandidate | None) -> list[str]:
        (self.scratch / "repos" / f"{_NAME}.repo").write_text(self._entry(candidate), encoding="utf-8")
        places = {"reposdir": "repos", "cachedir": "cache", "logdir": "log"}
        return [*_DNF, *(f"--setopt={name}={self.scratch}/{folder}" for name, folder in places.items())]

    def _entry(self, candidate: DriverCandidate | None) -> str:
        url, parts = without_login(self.nvidia_url), urllib.parse.urlsplit(self.nvidia_url)
        settings = {
            "name": "NVIDIA's drivers",
            "baseurl": url,
            "gpgcheck": "1",
            "gpgkey": f"{url}/{self.distribution.nvidia_key}",
            "module_hotfixes": "1",  # on release 9 the packages are in module streams, which would hide them
            "username": urllib.parse.unquote(parts.username or ""),
            "password": urllib.parse.unquote(parts.password or ""),
            "includepkgs": f"*-{candidate.version}-* {_UNVERSIONED}" if candidate else "",
        }
        return HEADER + f"[{_NAME}]\n" + "".join(f"{name}={value}\n" for name, value in settings.items() if value)

    def read_sources(self, sources: Sequence[str]) -> dict[str, Versions]:
        shutil.copytree(_FOLDER, self.scratch / "repos")
        for path in sorted(_FOLDER.glob("*.repo")):
            if path.stem != _NAME and f"/{self.distribution.nvidia_folder}/x86_64" in read_text(path):
                raise DriverError(
                    f"{path} would let updates take any branch. Delete it: that repository is added, pinned."
                )
        versions: dict[str, set[str]] = {}
        if NVIDIA in sources and self.distribution.nvidia_folder:
            done = attempt(*self._in_copy(None), "-q", f"--repo={_NAME}", "repoquery", "--qf", "%{name} %{version}\n")
            if done.returncode:
                self.notes.append(f"dnf says: {complaint(done.stdout)}.")
            for name, version in re.findall(r"(?m)^(\S+) (\S+)$", done.stdout):
                versions.setdefault(name, set()).add(driver_version(version))
        return {NVIDIA: versions}

    def headers_for(self, kernel: str) -> list[str]:
        wanted = [self.distribution.headers[0].format(kernel), "kernel-devel-matched"]
        found = [name for name in wanted if attempt(*self._in_copy(None), "-q", "list", name).returncode == 0]
        return found if wanted[0] in found else []

    def files(self, candidate: DriverCandidate) -> Files:
        return {f"{_FOLDER}/{_NAME}.repo": self._entry(candidate)}

    def _words(self, candidate: DriverCandidate, packages: Sequence[str]) -> list[str]:
        versioned = (f"{name}-{candidate.version}" if "nvidia" in name else name for name in packages)
        return ["install", "--allowerasing", *versioned]

    def simulate(self, candidate: DriverCandidate, packages: Sequence[str]) -> Transaction:
        done = attempt(*self._in_copy(candidate), "--assumeno", *self._words(candidate, packages))
        if done.returncode and "Operation aborted" not in done.stdout:
            epel = ". DKMS is in EPEL, so enable that" if "nothing provides dkms" in done.stdout else ""
            raise Failed(complaint(done.stdout) + epel)
        installs, removes = {}, []
        for action, rows in _SECTION.findall(done.stdout):
            for name, version in re.findall(r"(?m)^ (\S+)\s+(?:x86_64|noarch|i686)\s+(\S+)", rows):
                if action == "Removing":
                    removes.append(name)
                else:
                    installs[name] = version
        return Transaction(installs, removes)

    def fetch(self, candidate: DriverCandidate, packages: Sequence[str], old: Mapping[str, str], folder: Path) -> None:
        """NVIDIA keeps its old versions, so no copies are made."""
        run(*_DNF, "-y", "--downloadonly", *self._words(candidate, packages))

    def install(self, candidate: DriverCandidate, packages: Sequence[str]) -> None:
        run(*_DNF, "-y", *self._words(candidate, packages))

    def restore(self, old: Mapping[str, str], new: Sequence[str], folder: Path) -> None:
        if added := [name for name in new if name in self.installed()]:
            attempt("rpm", "--erase", "--nodeps", *added)
        if old:
            run(*self._in_copy(None), "-y", "install", "--allowerasing", *map("-".join, old.items()))
