"""What the roles get from a plan or a rollback. They do all that it lists, and nothing else."""

from __future__ import annotations

from typing import TypedDict

from .job import JobSpec
from .services import ServiceSpec


class FolderWork(TypedDict):
    path: str
    mode: str


class FileWork(TypedDict):
    path: str
    text: str
    mode: str


class KeyWork(TypedDict):
    path: str
    model: str
    group: str  # that may read it
    mode: str


class LinkWork(TypedDict):
    path: str
    unit: str


class StateWork(TypedDict):
    text: str
    expected: list[str]  # the SHA-256 of what may be there; anything else is another run's doing


class ReplicaChanges(TypedDict):
    """What one step means for the names that clients ask for."""

    down: list[str]  # it stops a model that serves them
    up: dict[str, list[str]]  # by each unit that it starts
    spans: bool  # it starts a node of a model over several hosts


class UnitWork(TypedDict):
    # Sockets of on-demand models first, so that new clients are refused at once rather than left to wait for a drain.
    stops: list[list[str]]
    remove: list[str]
    files: list[FileWork]
    keys: list[KeyWork]
    links: list[LinkWork]
    reload: bool
    start: list[str]
    queue: list[str]  # started too, but not waited for


class StepWork(UnitWork):
    awaited: list[str]  # the models that should answer in the end
    replicas: ReplicaChanges


class Work(TypedDict):
    accounts: list[str]
    folders: list[FolderWork]
    runtime: str | None
    jobs: dict[str, dict[str, list[JobSpec]]]  # by role and stage, for the roles that have any
    engines: list[str]  # those of the roles that are an engine's
    agent: ServiceSpec | None
    state: StateWork | None
    steps: list[StepWork]  # two where the host has several replicas of a name, and else one
    prune: list[str]
    summary: list[str]
