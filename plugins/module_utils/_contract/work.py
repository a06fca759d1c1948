"""What the roles get from a plan or a rollback. They do all that it lists, and nothing else."""

from __future__ import annotations

from typing import TypedDict

from .job import JobSpec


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


class LinkWork(TypedDict):
    path: str
    unit: str


class StateWork(TypedDict):
    text: str
    expected: list[str]  # the SHA-256 of what may be there; anything else is another run's doing


class Work(TypedDict):
    accounts: list[str]
    folders: list[FolderWork]
    runtime: str | None
    jobs: dict[str, dict[str, list[JobSpec]]]  # by role and stage, for the roles that have any
    engines: list[str]  # those of the roles that are an engine's
    state: StateWork | None
    stop: list[str]
    remove: list[str]
    files: list[FileWork]
    keys: list[KeyWork]
    links: list[LinkWork]
    reload: bool
    start: list[str]
    awaited: list[str]  # the models that should answer in the end
    prune: list[str]
    summary: list[str]
