"""Takes the collection off a host. In a folder that the user named, only what has a name of ours is touched."""

from __future__ import annotations

import contextlib
import glob
import os
import pwd
import shutil
import stat
import subprocess
from pathlib import Path
from typing import Iterator

from .._contract import paths
from .._contract.migrations import STATUS_KEY
from .._contract.services import folder_of
from .._survey import deployed
from .._survey.containers import WouldLoseCards, keep_cards
from .._system import systemd
from .._system.files import read_text

_HASH = "[0-9a-f]" * 12
_IN_PREFIX = (
    *(f"{folder}/*-{_HASH}" for folder in ("installs", "builds")),
    *(f"runtime/{name}" for name in (_HASH, "current")),
    *(f"cache/{name}" for name in ("uv", "conda", "ccache")),
)
_BY_MODEL = (paths.RECORDS, paths.HOMES)  # either may be the user's place for weights too
_ELSEWHERE = (
    *(paths.STATE_FILE, paths.DAMAGED_STATE, paths.KNOWN_CARDS, paths.JOBS, paths.KEYS, paths.CARD_LINKS),
    *(paths.LOANS, paths.LENDING_TERMS, paths.NEEDRESTART),
    *("/run/gpulab", folder_of("gateway"), folder_of("agent"), paths.GATEWAY_BODIES, paths.USAGE_FOLDER),
    *(os.path.dirname(paths.GATEWAY_MEMORY), STATUS_KEY),
)


class Removal:
    def __init__(
        self, prefix: str, weights_dir: str, metrics_dir: str | None, accounts: list[str], *, with_weights: bool
    ) -> None:
        self._systemd_runs = systemd.is_init()
        found = deployed.units(read_text(Path(paths.STATE_FILE)))
        self.units = [name for name, unit in found.items() if unit["ours"]]
        self.accounts = [name for name in accounts if _made_by_us(name)]
        self._owners = {0, *(pwd.getpwnam(name).pw_uid for name in self.accounts)}
        self._kept = [] if with_weights else [Path(weights_dir, name) for name in ("hub", "converted")]
        in_store = [
            f"parcels-{_HASH}",
            *(["hub/*--*/" + "[0-9a-f]" * 40, f"converted/*-{_HASH}"] if with_weights else []),
        ]
        self.paths = [
            *(path for unit in self.units for path in _find(paths.UNITS, f"*.target.wants/{unit}", unit)),
            *_find(prefix, *_IN_PREFIX),
            *_find(weights_dir, *in_store),
            *(path for folder in _BY_MODEL for path in _find(folder, "llm-*")),
            *filter(os.path.lexists, _ELSEWHERE),
            *([paths.COMMAND] if paths.UNIT_HEADER in read_text(Path(paths.COMMAND)) else []),
            *(_find(metrics_dir, "gpulab.prom") if metrics_dir else ()),
        ]
        self._folders = [  # they go if they are empty
            *_find(prefix, "installs", "builds", "runtime", "cache"),
            *_find(weights_dir, "hub/*--*", "hub", "converted"),
            *_BY_MODEL,
            *(prefix, weights_dir, "/var/lib/gpulab", "/etc/gpulab", f"{paths.UNITS}/{paths.TARGET}.wants"),
        ]

    def carry_out(self) -> None:
        if self._systemd_runs:
            sockets = [unit for unit in self.units if unit.endswith(".socket") and not unit.startswith("gpulab-front-")]
            for units in (["gpulab-job-*", *sockets], self.units):  # or clients would queue while a model drains
                if units:
                    subprocess.run(["systemctl", "stop", "--", *units], check=True, capture_output=True)
        for path in self.paths:
            shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)
        for folder in self._folders if self.paths else ():
            with contextlib.suppress(OSError):
                if self._is_as_we_make_it(folder):
                    os.rmdir(folder)
        for account in self.accounts:
            for store in filter(Path.exists, self._kept):  # or the next account with that number would own them
                argv = ["chown", "--recursive", "--no-dereference", f"--from={account}", "root:root", f"{store}/"]
                subprocess.run(argv, check=True, capture_output=True)
            subprocess.run(["userdel", account], check=True, capture_output=True)
        if self.units and self._systemd_runs:
            with contextlib.suppress(WouldLoseCards):  # systemd then forgets the stopped units at its next reload
                keep_cards()
                subprocess.run(["systemctl", "daemon-reload"], check=True, capture_output=True)
            subprocess.run(["systemctl", "reset-failed", "--", *self.units], capture_output=True)

    def _is_as_we_make_it(self, folder: str) -> bool:
        """One with another owner or mode was there before us."""
        status = os.stat(folder)
        return status.st_uid in self._owners and stat.S_IMODE(status.st_mode) == 0o755


def _find(folder: str, *patterns: str) -> Iterator[str]:
    for pattern in patterns:
        yield from sorted(glob.glob(f"{glob.escape(folder)}/{pattern}"))


def _made_by_us(account: str) -> bool:
    try:
        return pwd.getpwnam(account).pw_gecos == paths.ACCOUNT_COMMENT
    except KeyError:
        return False
