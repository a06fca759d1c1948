"""Our own tools on a host. From the distribution we take only a Python to start from."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...module_utils._contract.digest import digest
from ...module_utils._contract.paths import PYTHON, SHARED_BUILD
from ...module_utils._system.packages import INSTALL_SCRIPTS
from .._types.downloads import Download, lock, locked
from .._types.host import Host
from .._types.places import Places
from .._types.problems import GIB, MIB, listed
from .._types.variant import Git, Url, Vendored, source_key
from .jobs import Job, Sharing, Step

_RELAY_LOCKS = ("python.conda.txt", "relay.pip.txt")


def local_paths(source: Git | Url) -> list[str]:
    return [source.url.removeprefix("file://")] if source.url.startswith(("/", "file://")) else []


def described(*sources: Git | Url | Vendored | None) -> list[dict[str, str]]:
    """As fetch_source.py takes them."""
    return [{"git": s.url, "ref": s.ref} if isinstance(s, Git) else source_key(s) for s in sources if s]


def pins(*locks: str) -> dict[str, str]:
    """As the inputs `conda.txt` and `pip.txt`."""
    return {name.partition(".")[2]: lock(name) for name in locks}


def _install_folder(places: Places, name: str, *inputs: object) -> str:
    return f"{places.prefix}/installs/{re.sub(r'[^A-Za-z0-9._-]', '_', name)[:40]}-{digest(*inputs)}"


def relay_folder(places: Places) -> str:
    """Of the Python on which the gateway and the agent run."""
    return _install_folder(places, "relay", pins(*_RELAY_LOCKS))


def relay_downloads() -> list[Download]:
    return [locked(name) for name in ("tools.pip.txt", *_RELAY_LOCKS)]


class Toolchain:
    def __init__(self, places: Places, host: Host, *, has_bundle: bool) -> None:
        self.places, self.machine, self.has_bundle = places, host.machine, has_bundle
        self.finished = host.finished
        self.builder, self.compiler_cache = places.build_account, f"{places.prefix}/cache/ccache"
        self.env = {
            "UV_CACHE_DIR": f"{places.prefix}/cache/uv",
            "UV_SYSTEM_CERTS": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_NO_PROGRESS": "1",
            "UV_HTTP_TIMEOUT": "300",
        }
        wheels = lock("tools.pip.txt")
        folder = self.folder("tools", wheels, host.machine.python)
        self.uv = f"{folder}/bin/uv"
        self._install_script = INSTALL_SCRIPTS.get(host.machine.package_manager or "", "false")
        packages = [] if has_bundle else host.missing_packages
        self.tools = Job(
            title=f"Install {listed([*packages, 'uv', 'the conda installer'])}",
            folder=folder,
            steps=self._unpack_tools(folder) if has_bundle else self._download_tools(folder, packages),
            files=["bin/uv", "bin/python"],
            disk=200 * MIB,
            inputs={"tools.txt": wheels, "uv.txt": "".join(re.findall(r"(?m)^uv==.*\n", wheels))},
            env=self.env,
            downloads=[locked("tools.pip.txt")],
        )

    def _download_tools(self, folder: str, packages: Sequence[str]) -> list[Step]:
        pip = [f"{folder}/bin/pip", "install", "--no-cache-dir", "--disable-pip-version-check", "--require-hashes"]
        # In a job, which has the host's proxies: sudo drops them.
        return [
            *([Step("system packages", ["sh", "-c", self._install_script, "sh", *packages])] if packages else []),
            Step("virtual environment", [PYTHON, "-m", "venv", folder]),
            Step("uv", [*pip, "-r", "uv.txt"]),  # only uv: the pip of Ubuntu 20.04 is too old for the other wheel
            self.pip_step(folder, "tools.txt"),
        ]

    def _unpack_tools(self, folder: str) -> list[Step]:
        """Without pip, so that an offline host needs no package of its distribution."""
        return [
            Step("virtual environment", [PYTHON, "-m", "venv", "--without-pip", folder]),
            Step("wheels", self.run(folder, "unzip_wheels", f"{self.places.upload_folder(folder)}/python")),
        ]

    def folder(self, name: str, *inputs: object) -> str:
        return _install_folder(self.places, name, *inputs)

    def build_folder(self, folder: str) -> str:
        return f"{self.places.prefix}/builds/{folder.rpartition('/')[2]}"

    def build_environment(self, compilers: str, build_folder: str) -> dict[str, str]:
        return {
            "PATH": f"{compilers}/bin:/usr/bin:/bin",
            "CCACHE_DIR": self.compiler_cache,
            "CCACHE_BASEDIR": build_folder,
        }

    def compilers_at_once(self, gib_each: int) -> int:
        return max(min(self.machine.cores, self.machine.ram // (gib_each * GIB)), 1)

    def run(self, python_folder: str, name: str, *arguments: str) -> list[str]:
        """The command for one of our scripts, with the Python of that install."""
        return [f"{python_folder}/bin/python", "-I", self.places.runtime, "script", name, *arguments]

    def from_conda(self, title: str, name: str, program: str, disk: int) -> Job:
        locks = [f"{name}.conda.txt"]
        return self.environment(title, self.folder(name, pins(*locks)), locks, files=[f"bin/{program}"], disk=disk)

    def nginx(self) -> Job:
        """For on-demand models. The distribution's would open port 80, and cannot go into a bundle."""
        locks = ["nginx.conda.txt"]
        folder = self.folder("nginx", pins(*locks))
        return self.environment("Install nginx", folder, locks, files=["sbin/nginx"], disk=400 * MIB)

    def relay(self) -> Job:
        folder, files = relay_folder(self.places), ["bin/python", "bin/openssl"]
        return self.environment("Install Python and aiohttp", folder, _RELAY_LOCKS, files=files, disk=400 * MIB)

    def fetch_step(self, title: str, python_folder: str, target: str, listing: str, user: str | None = None) -> Step:
        return Step(title, self.run(python_folder, "fetch_source", self.uv, target, listing), user)

    def sharing(self, folder: str, source: Git | Url, *checks: Step) -> Sharing | None:
        """None where the same words may mean other code on another host."""
        if isinstance(source, Git) and local_paths(source) and not re.fullmatch(r"[0-9a-f]{40}", source.ref):
            return None
        archive = f"{self.places.upload_folder(folder)}/{SHARED_BUILD}"
        unpack = ["tar", "--extract", "--no-same-owner", "--no-same-permissions", "-f", archive, "-C", folder]
        return Sharing(self.machine.glibc, [Step("unpack", unpack), *checks]) if self.machine.glibc else None

    def conda_step(self, folder: str, lock_file: str) -> Step:
        argv = self.run(self.tools.folder, "conda_install", lock_file, folder, f"{self.places.prefix}/cache/conda")
        return Step("conda-forge packages", argv)

    def pip_step(self, folder: str, requirements: str, *, pinned: bool = True) -> Step:
        # Compiled now, as the service account cannot write there later.
        options = ["--compile-bytecode", *(["--no-deps", "--require-hashes"] if pinned else [])]
        argv = [self.uv, "pip", "install", f"--python={folder}/bin/python", *options, "-r", requirements]
        return Step("Python packages", argv)

    def environment(self, title: str, folder: str, locks: Sequence[str], *, files: list[str], disk: int) -> Job:
        """Packages from a lock of conda-forge's, and then from a lock of wheels, if there is one."""
        inputs = pins(*locks)
        steps = [
            self.conda_step(folder, "conda.txt"),
            *([self.pip_step(folder, "pip.txt")] if "pip.txt" in inputs else []),
        ]
        downloads = list(map(locked, locks))
        return Job(title, folder, steps, files, disk, [self.tools], inputs=inputs, env=self.env, downloads=downloads)
