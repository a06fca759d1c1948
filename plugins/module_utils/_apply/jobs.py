"""Long jobs as transient systemd units: they outlive the connection, and a second run finds them by name."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Literal

from .._contract.job import LOG, REFUSED_PREFIX, STEP_PREFIX, JobSpec, JobStatus
from .._contract.paths import HOMES, JOBS, PYTHON, is_hidden
from .._contract.records import finished_work
from .._contract.shapes import fits
from .._status.causes import causal_line, with_fix
from .._survey.access import Account, can_create
from .._survey.system import distribution
from .._system import systemd
from .._system.escaping import environment_line, printable, unit_word
from .._system.files import read_text
from .._system.ownership import hand_over

_FULL = 2**22


class JobRunner:
    def __init__(self, spec: JobSpec) -> None:
        self._spec = spec
        self._unit = f"gpulab-job-{spec['id']}.service"
        self._folder = Path(JOBS, spec["id"])
        self._log = self._folder / LOG

    def running(self) -> bool:
        return systemd.show([self._unit], "ActiveState")[self._unit]["ActiveState"] not in ("inactive", "failed")

    def finished(self) -> bool:
        return finished_work(Path(self._spec["folder"])) is not None

    def is_due(self) -> bool:
        """Another run may have done it meanwhile. A job that resumes may run again: it mends what is damaged."""
        return not self.running() and (self._spec["resumes"] or not self.finished())

    def start(self, secret_environment: dict[str, str]) -> None:
        spec = self._spec
        if spec["user"]:
            self._give_folder(Path(spec["folder"]), spec["user"])
            if is_hidden(spec["writes"]) and not os.path.exists(spec["writes"]):  # systemd binds only what exists
                make = ["runuser", "--user", spec["user"], "--", "mkdir", "-p", "--", spec["writes"]]
                subprocess.run(make, check=True, capture_output=True, text=True, cwd="/")
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        for name, text in {**spec["inputs"], "job.json": json.dumps(spec)}.items():
            (self._folder / name).write_text(text, encoding="utf-8")
        self._log.touch(0o600)  # a mirror's address may hold a password
        with tempfile.NamedTemporaryFile("w", dir="/run", prefix="gpulab-job-") as secrets:
            for name, value in secret_environment.items():
                secrets.write(environment_line(name, value))
            secrets.flush()
            # With Type=exec this returns only once systemd has read the file.
            properties = ["Type=exec", *self._properties()]
            properties.append(f"EnvironmentFile={secrets.name}")
            argv = ["systemd-run", "--quiet", "--collect", f"--unit={self._unit}"]
            argv += [f"--description={printable(spec['title'])}", *(f"--property={setting}" for setting in properties)]
            argv += [PYTHON, "-I", spec["runtime"], "job", str(self._folder)]
            subprocess.run(argv, check=True, capture_output=True, text=True)

    def dry_run(self) -> tuple[dict[str, str], str | None]:
        """By model, why the job would refuse it, and its last words if it gave no verdict. Nothing is left behind."""
        step = self._spec["dry_run"]
        assert step
        with tempfile.TemporaryDirectory(dir="/run", prefix="gpulab-job-") as folder:
            os.chmod(folder, 0o755)
            for name, text in self._spec["inputs"].items():
                Path(folder, name).write_text(text, encoding="utf-8")
            properties = [*self._properties(), f"User={step['user']}", f"WorkingDirectory={folder}"]
            argv = ["systemd-run", "--quiet", "--collect", "--pipe", *(f"--property={one}" for one in properties)]
            argv += [*(f"--setenv={name}={value}" for name, value in self._spec["env"].items()), *step["argv"]]
            said = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        refused = _refused(said.stdout.splitlines())
        if refused or not said.returncode:
            return refused, None
        return {}, said.stderr.strip().rpartition("\n")[2][-300:] or f"status {said.returncode}"

    @staticmethod
    def _give_folder(folder: Path, user: str) -> None:
        """Where the account can make it, root keeps out: on NFS it may have no rights at all."""
        if os.path.lexists(folder) or not can_create(Account.named(user), folder):
            hand_over(folder, user)

    def _properties(self) -> list[str]:
        spec, certificates = self._spec, distribution().ca_bundle
        trusting = ("SSL_CERT_FILE", "PIP_CERT", "GIT_SSL_CAINFO") if certificates else ()
        properties = [
            "Nice=10",  # running models keep serving
            "PrivateTmp=yes",
            "ProtectHome=tmpfs",
            f"TemporaryFileSystem={HOMES}:ro",
            "TemporaryFileSystem=/dev/shm:mode=1777,nosuid",
            "NoNewPrivileges=yes",
            "Environment=HOME=/tmp LANG=C.UTF-8",
            *(f"Environment={name}={certificates}" for name in trusting),
            "EnvironmentFile=-/etc/environment",  # proxies
        ]
        properties += [f"BindReadOnlyPaths={unit_word(path, 'property')}" for path in spec["reads"] if is_hidden(path)]
        properties += [f"BindPaths={unit_word(spec['writes'], 'property')}"] if is_hidden(spec["writes"]) else []
        return properties

    def watch(self, seconds: float, *, tidy: bool = True) -> JobStatus:
        """Wait that long at most for the job's end, and say how it stands."""
        deadline = time.monotonic() + seconds
        while (running := self.running()) and time.monotonic() < deadline:
            time.sleep(0.25)
        lines = read_text(self._log).replace("\r", "\n").splitlines()
        start = max((number for number, line in enumerate(lines) if line.startswith(STEP_PREFIX)), default=None)
        step, output = ("starting", lines) if start is None else (lines[start][len(STEP_PREFIX) :], lines[start + 1 :])
        if running:
            last = next((line.strip() for line in reversed(output) if line.strip()), "")
            return self._status("running", f"{step}: {last[:80]}" if last else step)
        if self.finished():
            for folder in (self._spec["upload_folder"], self._folder) if tidy else ():
                shutil.rmtree(folder, ignore_errors=True)
            return self._status("finished", "")
        cause = with_fix(causal_line(output) or "it was stopped")
        places = filter(os.path.isdir, (JOBS, self._spec["writes"]))
        if full := [path for path in places if shutil.disk_usage(path).free < _FULL]:
            cause = f"the disk of {full[0]} is full. {cause}"
        return {**self._status("failed", f"step {step}: {cause}"), "refused": _refused(output)}

    def _status(self, state: Literal["running", "finished", "failed"], text: str) -> JobStatus:
        return {"state": state, "text": text, "log": str(self._log), "refused": {}}


def _refused(output: list[str]) -> dict[str, str]:
    for line in reversed(output):
        with contextlib.suppress(ValueError):
            if line.startswith(REFUSED_PREFIX) and fits(found := json.loads(line[len(REFUSED_PREFIX) :]), {str: str}):
                return dict(found)
    return {}
