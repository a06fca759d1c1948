"""apt. The sources are tried in a copy of its settings, with lists of their own."""

from __future__ import annotations

import os
import re
import shutil
import urllib.parse
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from .._contract.distributions import Distribution
from .._system.fetching import download
from .._system.files import read_text
from .._system.packages import APT_GET
from .._system.urls import without_login
from . import facts
from .candidates import (
    DISTRIBUTION,
    DRIVER_PACKAGE,
    NVIDIA,
    DriverCandidate,
    Versions,
    driver_version,
    has_prebuilt_modules,
)
from .manager import HEADER, Failed, Files, PackageManager, Transaction, attempt, complaint, read_file, run, write_files

INSTALL_LINE = re.compile(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)")  # of a simulation: a package and its new version
_ETC = "/etc/apt"
_COMPONENTS, _REPOSITORY = (f"{_ETC}/sources.list.d/gpulab-{name}.list" for name in ("components", "nvidia"))
_OLD_KEY, _LOGIN = f"{_ETC}/keyrings/gpulab-nvidia.asc", f"{_ETC}/auth.conf.d/gpulab-nvidia.conf"
# Where NVIDIA's cuda-keyring has it. Two entries for one repository with different keys break every apt command.
_KEY = "/usr/share/keyrings/cuda-archive-keyring.gpg"
_PIN = f"{_ETC}/preferences.d/00-gpulab-nvidia"  # of two pins on one version, the first counts
_PINNED = "*nvidia* cuda-drivers* libcuda* libnvcuvid* libnvoptix* libxnvctrl* libnvsdm*"
_INSTALL = ("install", "--no-install-recommends", "--allow-downgrades", "-o", "Dpkg::Options::=--force-confold")
_TARGET = "$(ORIGIN)|$(REPO_URI)|$(RELEASE)|$(COMPONENT)|$(SOURCESENTRY)"


class Apt(PackageManager):
    def __init__(self, distribution: Distribution, mirror: str | None, scratch: Path) -> None:
        super().__init__(distribution, mirror, scratch)
        self._sources: dict[str, Files] = {}
        self._versions: dict[str, dict[str, set[str]]] = {DISTRIBUTION: {}, NVIDIA: {}}
        self._has_their_entry = False  # for NVIDIA's repository
        self._in_copy = ["-c", str(scratch / "apt.conf")]

    @staticmethod
    def installed() -> dict[str, str]:
        lines = run(
            "dpkg-query", "-W", "-f", "${db:Status-Status} ${Architecture} ${Package} ${Version}\n"
        ).splitlines()
        found = (line.split() for line in lines)
        return {one[2]: one[3] for one in found if one[0] == "installed" and one[1] in ("amd64", "all")}

    @staticmethod
    def outdated_pin() -> str | None:
        if _OLD_KEY in read_text(Path(_REPOSITORY)):
            return "Our entry for NVIDIA's repository breaks apt once NVIDIA's cuda-keyring is installed"
        if "Pin-Priority: 1002" in read_text(Path(_PIN)) and has_prebuilt_modules(Apt.installed()):
            return "Our pin holds back the driver's prebuilt modules, so the next kernel would have no driver"
        return None

    def _put_in_copy(self, files: Files) -> None:
        key = f"{self.scratch}/{Path(_KEY).name}"
        for path, text in files.items():
            copy = key if path == _KEY else str(self.scratch / "etc" / Path(path).relative_to(_ETC))
            write_files({copy: text and text.replace(_KEY, key)})

    def _update_copy(self) -> None:
        said = attempt(*APT_GET, *self._in_copy, "update").stdout
        failures = [line for line in said.splitlines() if re.match(r"E: |W: (Failed|GPG|OpenPGP)", line)]
        self.notes += [f"apt says: {complaint(line)}." for line in failures[:2]]

    def read_sources(self, sources: Sequence[str]) -> dict[str, Versions]:
        self.scratch.chmod(0o755)  # apt downloads as a user of its own
        shutil.copytree(_ETC, self.scratch / "etc", ignore_dangling_symlinks=True)
        for folder in ("lists/partial", "cache/archives/partial"):
            (self.scratch / folder).mkdir(parents=True)
        places = {"Dir::Etc": "etc", "Dir::State::Lists": "lists", "Dir::Cache": "cache"}
        settings = [f'{name} "{self.scratch}/{folder}/";' for name, folder in places.items()]
        settings += [f"#clear APT::Update::{hook};" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")]
        (self.scratch / "apt.conf").write_text("\n".join([*settings, 'Acquire::Languages "none";', ""]))
        self._put_in_copy({_COMPONENTS: None, _REPOSITORY: None})
        self._update_copy()
        printed = run("apt-get", *self._in_copy, "indextargets", "--format", _TARGET, "Identifier: Packages")
        targets = [line.split("|") for line in printed.splitlines() if line.count("|") == 4]
        self._sources[DISTRIBUTION] = {_COMPONENTS: "".join(self._components(targets)) or None}
        self._has_their_entry = any(self._is_nvidias(one[1]) for one in targets)
        is_wanted = NVIDIA in sources or os.path.exists(_REPOSITORY)
        if is_wanted and self.distribution.nvidia_folder and not self._has_their_entry:
            self._sources[NVIDIA] = self._repository()
        for files in self._sources.values():
            self._put_in_copy(files)
        self._update_copy()
        names = filter(DRIVER_PACKAGE.search, run("apt-cache", *self._in_copy, "pkgnames").split())
        for line in run("apt-cache", *self._in_copy, "madison", "dpkg", *names).splitlines():
            if line.count("|") == 2 and line.endswith("Packages"):
                name, version, place = map(str.strip, line.split("|"))
                source = NVIDIA if self._is_nvidias(place) else DISTRIBUTION
                self._versions[source].setdefault(name, set()).add(driver_version(version))
        return {source: self._versions[source] for source in sources}

    def _is_nvidias(self, place: str) -> bool:
        return f"/{self.distribution.nvidia_folder}/x86_64" in place

    def _components(self, targets: Sequence[Sequence[str]]) -> Iterator[str]:
        """The driver lies in parts of the distribution's archive that are often left out."""
        suites: dict[tuple[str, str], list[Sequence[str]]] = {}
        for target in targets:
            if target[0] == self.distribution.origin:
                suites.setdefault((target[1], target[2]), []).append(target)
        for (address, suite), found in sorted(suites.items()):
            if missing := [
                name for name in self.distribution.driver_components if name not in {one[3] for one in found}
            ]:
                # apt wants the same key in each entry for one suite.
                entry = _entry_at(*found[0][4].rsplit(":", 1))
                keys = re.findall(r"(?i)signed-by[=:] *(/[^\s\]]+)", entry)
                yield f"deb {''.join(f'[signed-by={key}] ' for key in keys[:1])}{address} {suite} {' '.join(missing)}\n"

    def _repository(self) -> Files:
        """The key is fetched once, from the repository itself, as NVIDIA's own instructions have it."""
        url, parts = without_login(self.nvidia_url), urllib.parse.urlsplit(self.nvidia_url)
        try:
            if not (key := read_file(_KEY) or _without_armour(read_text(Path(_OLD_KEY)))):
                download(f"{self.nvidia_url}/{self.distribution.nvidia_key}", self.scratch / "key", None)
                key = _without_armour(read_text(self.scratch / "key"))
        except OSError as failure:
            self.notes.append(f"NVIDIA's repository at {url} cannot be read: {without_login(str(failure))}.")
            return {}
        user, password = (urllib.parse.unquote(part or "") for part in (parts.username, parts.password))
        login = f"machine {url}\nlogin {user}\npassword {password}\n" if user else None
        return {_REPOSITORY: f"{HEADER}deb [signed-by={_KEY}] {url}/ /\n", _KEY: key, _LOGIN: login}

    def headers_for(self, kernel: str) -> list[str]:
        series = [
            name.replace("-image-", "-headers-") for name in self.installed() if re.match(r"linux-image-[a-z]", name)
        ]
        series += facts.compiler_of(kernel)
        wanted = [pattern.format(kernel) for pattern in self.distribution.headers]
        listing = run("apt-cache", *self._in_copy, "madison", *wanted, *series)
        found = {line.partition("|")[0].strip() for line in listing.splitlines()}
        own = [name for name in wanted if name in found][:1]
        return own and [*own, *(name for name in series if name in found)]

    def files(self, candidate: DriverCandidate) -> Files:
        # Some small packages of a driver lag behind its version.
        pins = [(f"{candidate.version}-*", 1002), (f"{candidate.branch}.*", 1001)]
        # A new kernel's prebuilt modules need the branch's newest version.
        pins = pins[1:] if candidate.is_prebuilt else pins
        text = "".join(
            f"\nPackage: {_PINNED}\nPin: version {version}\nPin-Priority: {rank}\n" for version, rank in pins
        )
        kept = [NVIDIA] if os.path.exists(_REPOSITORY) else []
        needed = {DISTRIBUTION: [DISTRIBUTION], NVIDIA: [DISTRIBUTION, NVIDIA]}.get(candidate.source or "", kept)
        unneeded: Files = {_REPOSITORY: None} if candidate.source == DISTRIBUTION or self._has_their_entry else {}
        unneeded.update({_OLD_KEY: None, **({_LOGIN: None} if candidate.source == DISTRIBUTION else {})})
        sources = {path: one for source in needed for path, one in self._sources.get(source, {}).items()}
        return {**unneeded, **sources, _PIN: HEADER + text}

    def _words(self, candidate: DriverCandidate, packages: Sequence[str]) -> list[str]:
        """With what is installed of another version, which apt would not take back to an older one by itself."""
        versions = self._versions[candidate.source or DISTRIBUTION]
        stale = {
            name: driver_version(version) for name, version in self.installed().items() if DRIVER_PACKAGE.search(name)
        }
        others = [
            name
            for name, one in stale.items()
            if one != candidate.version and candidate.version in versions.get(name, ())
        ]
        is_switch = any(DRIVER_PACKAGE.search(name) and "fabric" not in name for name in packages)
        return [*_INSTALL, *packages, *(name for name in others if is_switch and not re.search("dkms|open", name))]

    def simulate(self, candidate: DriverCandidate, packages: Sequence[str]) -> Transaction:
        self._put_in_copy({_PIN: self.files(candidate)[_PIN]})
        printed = run(*APT_GET, *self._in_copy, "--simulate", *self._words(candidate, packages))
        installs = dict(INSTALL_LINE.findall(printed))
        return Transaction(installs, re.findall(r"(?m)^Remv (\S+)", printed))

    def fetch(self, candidate: DriverCandidate, packages: Sequence[str], old: Mapping[str, str], folder: Path) -> None:
        attempt(*APT_GET, "update")  # one dead repository need not matter
        attempt("dpkg", "--configure", "--pending")  # after a power cut
        run(*APT_GET, "--download-only", *self._words(candidate, packages))
        for name, version in old.items():
            if not list(folder.glob(f"{name}_*.deb")):
                self._keep(name, version, folder)

    def _keep(self, name: str, version: str, folder: Path) -> None:
        if attempt("apt-get", "-q", *self._in_copy, "download", f"{name}={version}", cwd=folder).returncode:
            try:
                if not shutil.which("dpkg-repack"):  # no source has that version any more
                    run(*APT_GET, *_INSTALL, "dpkg-repack")
                run("dpkg-repack", "--tag=none", name, cwd=folder)
            except Failed as failure:
                raise Failed(f"no copy of {name} {version} can be kept to go back to: {failure}") from None

    def install(self, candidate: DriverCandidate, packages: Sequence[str]) -> None:
        run(*APT_GET, *self._words(candidate, packages))

    def restore(self, old: Mapping[str, str], new: Sequence[str], folder: Path) -> None:
        if new:
            attempt("dpkg", "--purge", "--force-depends", "--force-remove-reinstreq", *new)
        if old:
            run("dpkg", "--install", "--force-confold", "--auto-deconfigure", *map(str, sorted(folder.glob("*.deb"))))
        run("dpkg", "--configure", "--pending")


def _without_armour(key: str) -> str:
    return "".join(re.findall(r"(?m)^[A-Za-z0-9+/]+=*$", key.replace("\r", "")))


def _entry_at(path: str, number: str) -> str:
    """A line of a list, or a paragraph of a file in the newer format."""
    text = read_text(Path(path))
    if path.endswith(".sources"):
        paragraphs = [one for one in re.split(r"\n\s*\n", re.sub(r"(?m)^#.*\n", "", text)) if one.strip()]
        return "".join(paragraphs[int(number) - 1 : int(number)])
    return "".join(text.splitlines()[int(number) - 1 : int(number)])
