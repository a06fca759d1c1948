"""Long jobs. Each fills one folder, which is named by the hash of its inputs and never changes afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .._hosts.held import digest
from .._wishes.settings import Settings
from .downloads import Download


@dataclass(frozen=True)
class Step:
    title: str
    argv: Sequence[str]
    user: str | None = None  # in place of the job's


@dataclass(frozen=True)
class Parcel:
    """A file that the controller brings for a job."""

    source: str  # on the controller
    name: str  # in the job's folder of parcels
    sha256: str
    size: int


@dataclass(frozen=True)
class Sharing:
    """How a build that another host made gets here."""

    glibc: str
    steps: Sequence[Step]  # in place of the job's own


@dataclass(frozen=True)
class Job:
    title: str
    folder: str
    steps: Sequence[Step]
    files: Sequence[str]  # that must be there in the end
    disk: int
    needs: Sequence[Job] = ()  # to do this one
    runs_from: Sequence[Job] = ()  # and for as long as its result is in use
    inputs: Mapping[str, str] = field(default_factory=dict)  # files in the steps' working folder
    env: Mapping[str, str] = field(default_factory=dict)
    for_weights: bool = False  # runs as the service account, and writes only among the weights
    reads: Sequence[str] = ()
    resumes: bool = False
    workshop: str | None = None  # the build account's; kept until the job succeeds, so that a build resumes
    caches: Sequence[str] = ()  # the build account's too
    downloads: Sequence[Download] = ()
    parcels: Sequence[Parcel] = ()
    sharing: Sharing | None = None
    verifies: Sequence[str] = ()  # the models that a verification is for

    def spec(self, settings: Settings) -> dict[str, Any]:
        """As the host's job runner takes it."""
        return {
            "id": digest(self.folder),
            "title": self.title,
            "folder": self.folder,
            "steps": [asdict(step) for step in self.steps],
            "files": list(self.files),
            "inputs": dict(self.inputs),
            "env": dict(self.env),
            "resumes": self.resumes,
            "builder": build_account(settings),
            "workshop": self.workshop,
            "caches": list(self.caches),
            "parcels": [asdict(parcel) for parcel in self.parcels],
            "parcel_folder": parcel_folder(self.folder, settings, for_weights=self.for_weights),
            "sharing": self.sharing and asdict(self.sharing),
            "runtime": runtime_folder(settings),
            "user": settings.user if self.for_weights else None,
            "reads": [settings.prefix, *self.reads] if self.for_weights else list(self.reads),
            "writes": settings.weights_dir if self.for_weights else settings.prefix,
        }


def build_account(settings: Settings) -> str:
    """Runs other people's build scripts. It can change no finished install, and sees no key."""
    return f"{settings.user[:25]}-build"


def gateway_account(settings: Settings) -> str:
    return f"{settings.user[:23]}-gateway"


def runtime_folder(settings: Settings) -> str:
    return f"{settings.prefix}/runtime/current"


def parcel_folder(job_folder: str, settings: Settings, *, for_weights: bool = False) -> str:
    """On the disk that the job writes to."""
    return f"{settings.weights_dir if for_weights else f'{settings.prefix}/builds'}/parcels-{digest(job_folder)}"


def with_all_needs(jobs: Iterable[Job]) -> list[Job]:
    return still_to_do(jobs, frozenset())


def still_to_do(jobs: Iterable[Job], finished: frozenset[str]) -> list[Job]:
    """Each after the jobs that it needs. What only a finished job needed is not done again."""

    def walk(job: Job) -> Iterator[Job]:
        undone = job.folder not in finished
        for need in [*(job.needs if undone else ()), *job.runs_from]:
            yield from walk(need)
        if undone:
            yield job

    return list({step.folder: step for job in jobs for step in walk(job)}.values())
