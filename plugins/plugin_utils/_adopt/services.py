"""One service of a compose project, as the command in its container."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from . import docker, dockerfile, env_files
from .files import File
from .images import Image, started
from .search import LaunchFinder
from .trees import Table, as_list, lookup, text, words
from .words import Command, ContainerOptions, Line, Word, part_of, unresolved, unset


def service_command(
    name: str,
    line: Line,
    service: Table,
    project: Table,
    variables: Mapping[str, Word],
    folder: str | None,
    search: LaunchFinder,
) -> Command:
    with search.apart() as found:
        image, env = _image(service, line, variables, search), _environment(service, variables, search)
    ports = [_short(entry, "host_ip", "published", "target") for entry in as_list(service.get("ports"))]
    devices = list(_devices(service))
    container = ContainerOptions(
        docker.volumes([_volume(entry, project) for entry in as_list(service.get("volumes"))], folder),
        None if text(service, "network_mode") == "host" else ports,
        devices if devices or text(service, "runtime") == "nvidia" else None,
    )
    unknown = [word for word in as_list(service.get("ports")) if isinstance(word, Word) and word.unknown]
    notes = frozenset({*found.notes, *(unresolved(word, "`ports`") for word in unknown)})
    command = Command(words(service.get("command")), env, text(service, "working_dir") or None, name, container)
    entrypoint = None if service.get("entrypoint") is None else words(service["entrypoint"])
    return started(image, entrypoint, replace(command, notes=notes))


def _pairs(value: Any, variables: Mapping[str, Word]) -> dict[str, Word]:
    if not isinstance(value, Table):
        return dict(env_files.assignments(words(value), variables))
    return {
        name: next(iter(words(item)), None) or variables.get(name, unset(name, value.lines[name]))
        for name, item in value.items()
    }


def _environment(service: Table, variables: Mapping[str, Word], search: LaunchFinder) -> dict[str, Word]:
    env: dict[str, Word] = {}
    for entry in as_list(service.get("env_file")):
        for file in filter(None, map(search.beside, words(lookup(entry, "path") or entry))):
            is_raw = text(entry, "format") == "raw"
            env |= (
                env_files.for_docker(file, variables)
                if is_raw
                else env_files.for_compose(file, {**env, **variables}, search)
            )
    return env | _pairs(service.get("environment"), variables)


def _image(service: Table, line: Line, variables: Mapping[str, Word], search: LaunchFinder) -> Image:
    build, file = service.get("build"), None
    if isinstance(inline := lookup(build, "dockerfile_inline"), Word):
        file = File("", inline.text, inline.line)
    elif build:
        path = posixpath.join(text(build) or text(build, "context"), text(build, "dockerfile") or "Dockerfile")
        # By its whole path only: many a project has a Dockerfile in each folder.
        file = search.exactly(posixpath.join(posixpath.dirname(service.lines["build"].file), path))
        if not file:
            search.note(service.lines["build"], "unresolved", f"{path} is not read. It may add flags or variables.")
    if file:
        return dockerfile.built(file, search, _pairs(lookup(build, "args"), variables), text(build, "target"))
    return Image(next(iter(words(service.get("image"))), Word("", line)))


def _short(entry: Any, *keys: str) -> str:
    return text(entry) or ":".join(text(entry, key) for key in keys).lstrip(":")


def _volume(entry: Any, project: Table) -> str:
    source, colon, rest = _short(entry, "source", "target").partition(":")
    options = lookup(project, "volumes", source, "driver_opts")
    return ((text(options, "device") if "bind" in text(options, "o") else "") or source) + colon + rest


def _devices(service: Table) -> Iterator[Word]:
    yield from docker.device_files(
        [word for d in as_list(service.get("devices")) for word in words(lookup(d, "source") or d)]
    )
    for request in [
        *as_list(service.get("gpus")),
        *as_list(lookup(service, "deploy", "resources", "reservations", "devices")),
    ]:
        if isinstance(request, Word):
            yield request.but(docker.counted(request.text))
        elif named := words(lookup(request, "device_ids")):
            yield from (part_of(word, d.strip().rpartition("gpu=")[2]) for word in named for d in word.text.split(","))
        elif isinstance(request, Table):
            yield Word(docker.counted(text(request, "count")), request.line)
