"""Long jobs. Each fills one folder, which is named by the hash of its inputs and never changes afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._types.downloads import Download


@dataclass(frozen=True)
class Step:
    title: str
    argv: Sequence[str]
    user: str | None = None  # in place of the job's


@dataclass(frozen=True)
class Upload:
    """A file that the controller brings for a job."""

    source: str  # on the controller
    name: str  # in the job's folder of uploads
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
    minutes: int = 0  # roughly, for a build
    resumes: bool = False
    build_folder: str | None = None  # the build account's; kept until the job succeeds, so that a build resumes
    caches: Sequence[str] = ()  # the build account's too
    downloads: Sequence[Download] = ()
    uploads: Sequence[Upload] = ()
    sharing: Sharing | None = None
    verifies: Sequence[str] = ()  # the models that a verification is for
    dry_run: Step | None = None  # it changes nothing and can run already, so check mode runs it


@dataclass(frozen=True)
class Install:
    program: str
    job: Job | None = None  # None for the user's own program
    env: Mapping[str, str] = field(default_factory=dict)  # that it needs; the user's wins
    paths: Mapping[str, str] = field(default_factory=dict)  # by a variable that is a list, what goes before the user's
    hidden: Sequence[str] = ()  # folders of the host that it must not find


@dataclass(frozen=True)
class Check:
    """What an engine adds to the verification of its install."""

    python: str  # the folder of the Python in which its parser is asked
    steps: Sequence[Step] = ()
    needs: Sequence[Job] = ()
    env: Mapping[str, str] = field(default_factory=dict)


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
