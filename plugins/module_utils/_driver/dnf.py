"""dnf. Its plugin versionlock holds the driver, so the rest of NVIDIA's repository stays in reach."""

from __future__ import annotations

import configparser
import contextlib
import re
import shutil
import urllib.parse
from pathlib import Path
from typing import Mapping, Sequence

from .._contract.distributions import Distribution
from .._system.files import read_text
from .._system.urls import without_login
from .candidates import NVIDIA, DriverCandidate, Versions, driver_version
from .manager import HEADER, Failed, Files, PackageManager, Transaction, attempt, complaint, run, write_files

_FOLDER, _NAME = Path("/etc/yum.repos.d"), "gpulab-nvidia"
_LOCKS, _PLUGIN = Path("/etc/dnf/plugins/versionlock.list"), "python3-dnf-plugin-versionlock"
_BEGIN, _END = "# From here on, managed by the playbook gpulab.llm.driver.\n", "# Up to here.\n"
_DNF = ("dnf", "--setopt=install_weak_deps=False")
_UNVERSIONED = "egl* *selinux* dnf-plugin-nvidia"  # what the driver's packages may need from the same repository
_SECTION = re.compile(r"(?m)^(Installing|Upgrading|Downgrading|Removing)[\w /]*:\n((?: .*\n)+)")


class Dnf(PackageManager):
    def __init__(self, distribution: Distribution, mirror: str | None, scratch: Path) -> None:
        super().__init__(distribution, mirror, scratch)
        self._names = [_NAME]  # of the entries for NVIDIA's repository
        self._versions: dict[str, set[str]] = {}

    @staticmethod
    def installed() -> dict[str, str]:
        lines = run("rpm", "-qa", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n").splitlines()
        return dict(line.split() for line in lines if len(line.split()) == 2)

    @staticmethod
    def outdated_pin() -> str | None:
        hides = "includepkgs=" in read_text(_FOLDER / f"{_NAME}.repo")
        return "Our entry for NVIDIA's repository hides its toolkit and NCCL" if hides else None

    def needs(self) -> list[str]:
        return [] if _LOCKS.with_suffix(".conf").exists() else [_PLUGIN]

    def _only(self, candidate: DriverCandidate | None) -> list[str]:
        """For this one command, NVIDIA's repository shows only that version of the driver, of whichever stream."""
        settings = {
            "module_hotfixes": "1",
            "includepkgs": f"*-{candidate.version}-* {_UNVERSIONED}" if candidate else "*",
        }
        options = (f"--setopt={name}.{key}={value}" for name in self._names for key, value in settings.items())
        return [*_DNF, *options]

    def _in_copy(self, candidate: DriverCandidate | None) -> list[str]:
        places = {"reposdir": "repos", "cachedir": "cache", "logdir": "log"}
        options = (f"--setopt={name}={self.scratch}/{folder}" for name, folder in places.items())
        return [*self._only(candidate), *([] if self.needs() else ["--disableplugin=versionlock"]), *options]

    def _entry(self) -> str | None:
        """None beside an entry of the admin's."""
        url, parts = without_login(self.nvidia_url), urllib.parse.urlsplit(self.nvidia_url)
        settings = {
            "name": "NVIDIA's drivers",
            "baseurl": url,
            "gpgcheck": "1",
            "gpgkey": f"{url}/{self.distribution.nvidia_key}",
            "module_hotfixes": "1",  # on release 9 the packages are in module streams, which would hide them
            "username": urllib.parse.unquote(parts.username or ""),
            "password": urllib.parse.unquote(parts.password or ""),
        }
        lines = "".join(f"{name}={value}\n" for name, value in settings.items() if value)
        return f"{HEADER}[{_NAME}]\n{lines}" if self._names == [_NAME] else None

    def _their_entries(self) -> list[str]:
        entries = configparser.ConfigParser(interpolation=None, strict=False)
        with contextlib.suppress(configparser.Error):  # dnf will say what is wrong
            entries.read(sorted(_FOLDER.glob("*.repo")), encoding="utf-8")
        place = re.compile(rf"/({self.distribution.nvidia_folder}|rhel\$releasever\w*)/(x86_64|\$basearch)")
        enabled = (
            name for name in entries.sections() if entries[name].get("enabled", "1").lower() in ("1", "true", "yes")
        )
        return [name for name in enabled if name != _NAME and place.search(entries[name].get("baseurl", ""))]

    def read_sources(self, sources: Sequence[str]) -> dict[str, Versions]:
        shutil.copytree(_FOLDER, self.scratch / "repos")
        self._names = self._their_entries() or [_NAME]
        write_files({f"{self.scratch}/repos/{_NAME}.repo": self._entry()})
        if NVIDIA in sources and self.distribution.nvidia_folder:
            query = [f"--repo={','.join(self._names)}", "repoquery", "--qf", "%{name} %{version}\n"]
            done = attempt(*self._in_copy(None), "-q", *query)
            if done.returncode:
                self.notes.append(f"dnf says: {complaint(done.stdout)}.")
            for name, version in re.findall(r"(?m)^(\S+) (\S+)$", done.stdout):
                self._versions.setdefault(name, set()).add(driver_version(version))
        return {NVIDIA: self._versions}

    def headers_for(self, kernel: str) -> list[str]:
        # Without a version, the last would bring the newest kernel, and only its core.
        wanted = [self.distribution.headers[0].format(kernel), f"kernel-devel-matched-{kernel}"]
        found = [name for name in wanted if attempt(*self._in_copy(None), "-q", "list", name).returncode == 0]
        return found if wanted[0] in found else []

    def files(self, candidate: DriverCandidate) -> Files:
        """The admin's own locks stay."""
        names = {name for name, versions in self._versions.items() if candidate.version in versions}
        names |= {name for name, version in self.installed().items() if driver_version(version) == candidate.version}
        ours = "".join(f"{name}-{candidate.version}-*.*\n" for name in sorted(names))
        theirs = re.sub(f"(?s){re.escape(_BEGIN)}.*?{re.escape(_END)}", "", read_text(_LOCKS)).strip("\n")
        locks = f"{theirs}\n{_BEGIN}{ours}{_END}".lstrip("\n")
        return {f"{_FOLDER}/{_NAME}.repo": self._entry(), str(_LOCKS): locks}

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
        run(*self._only(candidate), "-y", "--downloadonly", *self._words(candidate, packages))

    def install(self, candidate: DriverCandidate, packages: Sequence[str]) -> None:
        run(*self._only(candidate), "-y", *self._words(candidate, packages))

    def restore(self, old: Mapping[str, str], new: Sequence[str], folder: Path) -> None:
        if added := [name for name in new if name in self.installed()]:
            attempt("rpm", "--erase", "--nodeps", *added)
        if old:
            run(*self._in_copy(None), "-y", "install", "--allowerasing", *map("-".join, old.items()))
