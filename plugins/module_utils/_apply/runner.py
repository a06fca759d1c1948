"""Runs a job's steps, and marks its folder as finished only when all of them succeeded."""

from __future__ import annotations

import functools
import json
import os
import pwd
import shutil
import subprocess
from pathlib import Path

from .._contract.job import LOG, STEP_PREFIX, JobSpec
from .._contract.records import MARKER, mark_finished
from .._system.ownership import hand_over


def run_as_unit(job_folder: str) -> int:
    """It opens its log itself, as root, since under SELinux systemd may not write there."""
    log = os.open(Path(job_folder, LOG), os.O_WRONLY | os.O_APPEND)
    for output in (1, 2):
        os.dup2(log, output)
    if user := json.loads(Path(job_folder, "job.json").read_bytes())["user"]:
        os.environ.update(USER=user, LOGNAME=user)
        _become(user)
    return run(job_folder)


def run(job_folder: str) -> int:
    job: JobSpec = json.loads(Path(job_folder, "job.json").read_text(encoding="utf-8"))
    result = Path(job["folder"])
    (result / MARKER).unlink(missing_ok=True)
    result.mkdir(parents=True, exist_ok=True)
    for left in [] if job["resumes"] else list(result.iterdir()):  # not the folder, whose parent may not be ours
        shutil.rmtree(left) if left.is_dir() and not left.is_symlink() else left.unlink()
    for folder in filter(None, [job["build_folder"], *job["caches"]]):
        hand_over(Path(folder), job["builder"])

    for number, step in enumerate(job["steps"], 1):
        print(f"{STEP_PREFIX}{number}/{len(job['steps'])} {step['title']}", flush=True)
        try:
            become = functools.partial(_become, step["user"]) if step["user"] else None
            environment = {**os.environ, **job["env"]}
            status = subprocess.run(step["argv"], cwd=job_folder, env=environment, preexec_fn=become).returncode
        except OSError as error:
            print(f"error: cannot run {step['argv'][0]}: {error.strerror}")
            return 1
        if status < 0:
            print(f"\nerror: it died of signal {-status}")  # it may have left a line unfinished
        if status:
            return 1
    if missing := [name for name in job["files"] if not (result / name).exists()]:
        print(f"error: the job did not produce {', '.join(missing)}")
        return 1

    subprocess.run(["sync", "--file-system", str(result)], check=True)  # a power cut must not leave only the marker
    mark_finished(result, job["title"], job["files"])
    if job["build_folder"]:
        shutil.rmtree(job["build_folder"])
    return 0


def _become(user: str) -> None:
    account = pwd.getpwnam(user)
    os.initgroups(user, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
