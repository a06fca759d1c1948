"""Runs long jobs on the host, one after another, and shows their progress."""

from __future__ import annotations

import contextlib
import posixpath
from functools import cached_property, partial
from pathlib import Path

from ansible.errors import AnsibleError

from ..module_utils._contract.job import JobSpec, JobStatus, SharingSpec
from ..module_utils._contract.paths import SHARED_BUILD, STAGING, staged_name
from ..plugin_utils._bundle.build_cache import default_folder, find_build, keep_build
from ..plugin_utils._bundle.locking import our_turn
from ..plugin_utils._changes.work import upload_spec
from ..plugin_utils._run.action import Action, Result, TaskFailed
from ..plugin_utils._run.record import HostRun, with_errors
from ..plugin_utils._types.problems import GIB, listed

_MIRROR_VARIABLES = {
    "python": ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"),
    "conda": ("GPULAB_CONDA_MIRROR",),
    "hub": ("HF_ENDPOINT",),
    "github": ("GPULAB_GITHUB_MIRROR",),
}


class _JobFailed(TaskFailed):
    def __init__(self, message: str, refused: dict[str, str] | None = None) -> None:
        super().__init__({"msg": message})
        self.refused = refused or {}  # by model, where it fails for some and not for all


class ActionModule(Action):
    def act(self, run: HostRun, role: str, stages: list[str]) -> Result:
        """A job that fails holds back the models that need it."""
        self._settings = self.settings("hf_token", "mirrors", "build_cache", "bundle")
        jobs = [job for stage in stages for job in run["work"]["jobs"].get(role, {}).get(stage, ())]
        waiting, errors = set(run["held_back"]), []
        for job in jobs:
            if set(job["models"]) <= waiting or (self._task.check_mode and not job["dry_run"]):
                continue
            self.say(job["title"])
            try:
                sharing = job["sharing"] if self._settings.build_cache is not False else None
                self._build_once(job, sharing) if sharing else self._run(job)
            except TaskFailed as failure:
                refused = failure.refused if isinstance(failure, _JobFailed) else {}
                names = sorted((refused.keys() & job["models"] or set(job["models"])) - waiting)
                causes = [f"{job['title']}: {cause}" for cause in refused.values()]
                errors += causes or [f"{failure} That holds back {listed(names)}."]
                waiting.update(names)
                self.say(f"That has failed, and holds back {listed(names)}")
        return {**with_errors(run, errors), "changed": bool(jobs), "held_back": sorted(waiting)}

    def _run(self, job: JobSpec) -> None:
        if self._task.check_mode:
            verdict = self.call("apply.try_job", job=job)
            if verdict["refused"]:
                raise _JobFailed(job["title"], verdict["refused"])
            if verdict["crash"]:
                self.say(f"The engine could not be asked, so only the real run will tell: {verdict['crash']}")
            return
        self._deliver(job)
        job = {**job, "uploads": [], "sharing": None}
        seen: JobStatus = self.patient_call("apply.start_job", job=job, secrets=self._secrets(job))["job"]
        while seen["state"] == "running":
            self.say(f"{job['title']}: {seen['text']}")
            seen = self.patient_call("apply.watch_job", job=job)["job"]
        if seen["state"] == "failed":
            message = f"{job['title']} failed at {seen['text'].rstrip('.')}. Its log is {seen['log']} there."
            raise _JobFailed(message, seen["refused"])

    def _secrets(self, job: JobSpec) -> dict[str, str]:
        mirrors, token = {} if self._settings.bundle else self._settings.mirrors, self._settings.hf_token
        found = {name: url for kind, url in mirrors.items() for name in _MIRROR_VARIABLES.get(kind, ())}
        return {**found, "HF_TOKEN": token} if token and "request.json" in job["inputs"] else found

    def _build_once(self, job: JobSpec, sharing: SharingSpec) -> None:
        """The first host to get here builds, and those that need the same wait for it. The cache never fails a run."""
        chosen, glibc = self._settings.build_cache, sharing["glibc"]
        cache = Path(chosen).expanduser() if isinstance(chosen, str) else default_folder()
        folder = cache / posixpath.basename(job["folder"])
        with contextlib.ExitStack() as turn:
            try:
                turn.enter_context(our_turn(folder, "a host that builds the same", self.say))
                built = find_build(folder, glibc, self.say)
            except OSError as failure:
                self.say(f"Builds are not shared, as {cache} cannot be used: {failure.strerror}.")
                self._run(job)
                return
            if not built:
                self._run(job)
                self._keep(job, glibc, folder)
                return
        self.say(f"Taking it from {folder}")
        try:
            self._run({**job, "steps": sharing["steps"], "uploads": [upload_spec(built)]})
        except TaskFailed as failure:
            self.say(f"That build does not work here, so this host makes its own. {failure.result['msg']}")
            self._run(job)

    def _keep(self, job: JobSpec, glibc: str, folder: Path) -> None:
        def fetch_to(path: Path) -> None:
            self._connection.fetch_file(f"{job['upload_folder']}/{STAGING}/{SHARED_BUILD}", str(path))

        try:
            packed = self.call("apply.pack_build", folder=job["upload_folder"], login=self._login, build=job["folder"])
            keep_build(folder, glibc, packed["sha256"], fetch_to)
        except (OSError, AnsibleError, TaskFailed) as failure:
            self.say(f"The build is not kept in {folder}: {failure}")
        self.patient_call("apply.clear_uploads", folder=job["upload_folder"])

    def _deliver(self, job: JobSpec) -> None:
        folder, uploads = job["upload_folder"], {upload["name"]: upload for upload in job["uploads"]}

        def lacking(names: list[str]) -> list[str]:
            asked = {"expect": {name: uploads[name]["sha256"] for name in names}, "owner": job["user"] or "root"}
            return (
                self.patient_call("apply.take_uploads", folder=folder, login=self._login, **asked)["lacking"]
                if names
                else []
            )

        names = lacking(list(uploads))
        left = sum(uploads[name]["size"] for name in names)
        for name in names:
            self.say(f"{job['title']}: sending, {left / GIB:.1f} GiB to go")
            self.patiently(
                partial(self._transfer_file, uploads[name]["source"], f"{folder}/{STAGING}/{staged_name(name)}")
            )
            left -= uploads[name]["size"]
        if damaged := lacking(names):
            raise _JobFailed(f"{damaged[0]} was damaged on its way to the host. Check the disk there, and run again.")

    @cached_property
    def _login(self) -> int:
        answer = self._low_level_execute_command("id -u", sudoable=False)  # type: ignore[no-untyped-call]
        return int(answer["stdout"].split()[-1])
