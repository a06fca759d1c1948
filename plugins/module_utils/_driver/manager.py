"""What `driver` asks of a package manager."""

from __future__ import annotations

import base64
import os
import re
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Dict, Mapping, NamedTuple, Optional, Sequence

from .._contract.distributions import Distribution
from .._system.files import read_text, write_whole
from .._system.packages import QUIET_APT
from .._system.urls import without_login
from .candidates import DriverCandidate, Versions

NVIDIA_REPOSITORY = "https://developer.download.nvidia.com/compute/cuda/repos"
HEADER = "# Managed by the playbook gpulab.llm.driver, which overwrites this file.\n"
Files = Dict[str, Optional[str]]  # texts by path, and None for one that must not be there
_TELLING = re.compile(r"^(E:|Error|ERROR|dpkg: error|\s*(Problem|- nothing provides))|Depends:|Conflicts:|Breaks:")


class Failed(Exception):
    pass


class Transaction(NamedTuple):
    installs: Mapping[str, str]  # the new versions
    removes: Sequence[str]


def read_file(path: str) -> str:
    """A keyring is binary, and passes as base64."""
    is_keyring = path.endswith(".gpg") and os.path.isfile(path)
    return base64.b64encode(Path(path).read_bytes()).decode() if is_keyring else read_text(Path(path))


def write_files(files: Files) -> None:
    for name, text in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not text:
            path.unlink(missing_ok=True)
        elif name.endswith(".gpg"):
            write_whole(path, base64.b64decode(text))
        else:
            write_whole(path, text, 0o600 if "password" in text else 0o644)


def attempt(*argv: str, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """In a session of its own, so that a lost connection does not end it."""
    environment = {**os.environ, **QUIET_APT, "LC_ALL": "C", "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    return subprocess.run(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        cwd=cwd,
        start_new_session=True,
        encoding="utf-8",
        errors="replace",
    )


def complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if _TELLING.search(line)][:3] or lines[-1:]
    return without_login(" ".join(" ".join(telling).split()))[:600].rstrip(".")


def run(*argv: str, cwd: Path | None = None) -> str:
    if (done := attempt(*argv, cwd=cwd)).returncode:
        raise Failed(complaint(done.stdout) or f"{argv[0]} has failed")
    return done.stdout


class PackageManager(ABC):
    """Until `fetch`, it changes nothing outside `scratch`."""

    def __init__(self, distribution: Distribution, mirror: str | None, scratch: Path) -> None:
        self.distribution, self.scratch = distribution, scratch
        self.nvidia_url = f"{mirror or NVIDIA_REPOSITORY}/{distribution.nvidia_folder}/x86_64"
        self.notes: list[str] = []  # of sources that could not be read

    @staticmethod
    @abstractmethod
    def installed() -> dict[str, str]:
        """The version of each package that is wholly installed."""

    @staticmethod
    @abstractmethod
    def outdated_pin() -> str | None:
        """What harm the files of release 0.2.0 do, if they are still there."""

    def needs(self) -> list[str]:
        """The packages that are missing for the pin to hold."""
        return []

    @abstractmethod
    def read_sources(self, sources: Sequence[str]) -> dict[str, Versions]: ...

    @abstractmethod
    def headers_for(self, kernel: str) -> list[str]:
        """The first is that kernel's, and the others follow later kernels. Empty if the first is not to be had."""

    @abstractmethod
    def files(self, candidate: DriverCandidate) -> Files:
        """The sources for it, and the pin that holds it."""

    @abstractmethod
    def simulate(self, candidate: DriverCandidate, packages: Sequence[str]) -> Transaction: ...

    @abstractmethod
    def fetch(self, candidate: DriverCandidate, packages: Sequence[str], old: Mapping[str, str], folder: Path) -> None:
        """Downloads them, and puts into the folder what it takes to restore the old ones."""

    @abstractmethod
    def install(self, candidate: DriverCandidate, packages: Sequence[str]) -> None: ...

    @abstractmethod
    def restore(self, old: Mapping[str, str], new: Sequence[str], folder: Path) -> None: ...
