"""A compose project's services, after `.env`, `include`, `extends` and override files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import env_files
from .files import File
from .interpolation import interpolate
from .search import LaunchFinder
from .services import service_command
from .trees import Table, as_list, documents, lookup, tables, text, with_each_word, words
from .words import Command, Note, Word, split

_DEFAULT_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_REPLACED = ("command", "entrypoint")
Variables = Mapping[str, Word]


@dataclass(frozen=True)
class Invocation:
    """What `docker compose up` was given."""

    outer: Command
    files: Sequence[File] = ()
    env_files: Sequence[Word] = ()
    profiles: Sequence[str] = ()
    services: Sequence[str] = ()


def commands(file: File, content: Table, search: LaunchFinder) -> Iterator[Command]:
    """Of a file that no command line names."""
    return _project(file, content, Invocation(Command([]), _overrides(file, search)), search)


def invoked(outer: Command, arguments: Sequence[Word], search: LaunchFinder) -> Iterator[Command]:
    given: dict[str, list[Word]] = {}
    rest, loose = list(arguments), []
    while rest:
        name, joined, value = (word := rest.pop(0)).text.partition("=")
        takes = r"-[fpt]|--(file|env-file|profile|project-\w+|pull|scale|(wait-)?timeout|progress|ansi)"
        if re.fullmatch(takes, name) and (joined or rest):
            given.setdefault("--file" if name == "-f" else name, []).append(word.but(value) if joined else rest.pop(0))
        elif not name.startswith("-"):
            loose.append(word)
    if not loose or loose[0].text != "up":
        return
    names = given.get("--file") or [loose[0].but(name) for name in _DEFAULT_NAMES]
    paths = [name.but(posixpath.join(outer.folder or "", name.text)) for name in names]
    if "--file" not in given:
        paths = [next((path for path in paths if search.locate(path)), paths[0])]
    if not (files := [file for path in paths if (file := search.beside(path))]):
        return
    invocation = Invocation(
        replace(outer, folder=posixpath.dirname(paths[0].text) if not paths[0].unknown else None),
        files[1:] if "--file" in given else _overrides(files[0], search),
        given.get("--env-file", []),
        [word.text for word in given.get("--profile", [])],
        [word.text for word in loose[1:] if not word.unknown],
    )
    yield from _project(files[0], _content(files[0], search), invocation, search)


def _overrides(file: File, search: LaunchFinder) -> list[File]:
    stem = posixpath.splitext(file.name)[0]
    found = (search.exactly(f"{stem}.override.{ending}") for ending in ("yml", "yaml") if file.name)
    return list(filter(None, found))[:1]


def _content(file: File, search: LaunchFinder) -> Table:
    first = next(iter(documents(file, search)), None)
    return first if isinstance(first, Table) else Table(file.start)


def _variables(file: File, named: Sequence[Word], outside: Variables, search: LaunchFinder) -> dict[str, Word]:
    """The shell's own win over the files'."""
    default = posixpath.join(posixpath.dirname(file.start.file), ".env")
    variables: dict[str, Word] = {}
    for found in filter(None, map(search.beside, named) if named else [search.exactly(default)]):
        variables |= env_files.for_compose(found, {**variables, **outside}, search)
    return variables | dict(outside)


def _project(file: File, content: Table, invocation: Invocation, search: LaunchFinder) -> Iterator[Command]:
    variables = _variables(file, invocation.env_files, invocation.outer.env, search)
    others = invocation.files
    if "COMPOSE_FILE" in variables and not invocation.outer.words:
        names = variables["COMPOSE_FILE"].text.split(":")
        if posixpath.basename(names[0]) == posixpath.basename(file.name):
            others = [found for name in names[1:] if (found := search.beside(variables["COMPOSE_FILE"].but(name)))]
    project = _loaded(file, content, variables, search)
    for other in others:
        search.note(other.start, "changed", f"{other.name} is merged over {file.name}, as compose does.")
        project = _merged(project, _loaded(other, _content(other, search), variables, search))
    active = invocation.profiles or (
        variables["COMPOSE_PROFILES"].text.split(",") if "COMPOSE_PROFILES" in variables else []
    )
    services = tables(project["services"])
    wanted = set(invocation.services)
    for name in (queue := list(wanted)):
        needs = lookup(services.get(name), "depends_on")
        queue += (new := set(needs if isinstance(needs, Table) else (word.text for word in words(needs))) - wanted)
        wanted |= new
    for name, service in services.items():
        line, profiles = project["services"].lines[name], {word.text for word in words(service.get("profiles"))}
        command = service_command(name, line, service, project, variables, invocation.outer.folder, search)
        notes, reason = set(command.notes | invocation.outer.notes), ""
        replicas = text(service, "deploy", "replicas") or text(service, "scale") or "1"
        if wanted and name not in wanted:
            reason = "`up` does not name it"
        elif not wanted and profiles and not profiles & {*active} and "*" not in active:
            reason = f"its profile `{min(profiles)}` is not on"
        elif replicas == "0":
            reason = "it has no replicas"
        elif replicas != "1":
            notes.add(Note(line, "unresolved", f"It has {replicas} replicas, and this is one. Copy it for the others."))
        if reason:
            notes.add(Note(line, "unresolved", f"Compose does not start `{name}`, as {reason}. Check its `state`."))
        yield replace(command, stopped=bool(reason), notes=frozenset(notes))


def _loaded(file: File, content: Table, variables: Variables, search: LaunchFinder, *, whole: bool = True) -> Table:
    """Each file is interpolated before it is merged."""
    project: Table = with_each_word(content, lambda word: interpolate(word, variables, search))
    services = project["services"] = project["services"] if tables(project.get("services")) else Table(content.line)
    for name, service in tables(services).items():
        services[name] = _in_one_form(service, variables, search)
    if not whole:
        return project
    for name in tables(services):
        services[name] = _extended(name, services, variables, search)
    for entry in as_list(project.get("include")):
        included = Table(content.line)
        for other in filter(None, map(search.beside, words(lookup(entry, "path") or entry))):
            own = _variables(other, words(lookup(entry, "env_file")), variables, search)
            with search.deeper():
                included = _merged(included, _loaded(other, _content(other, search), own, search))
        project = _merged(included, project)
    return project


def _extended(name: str, services: Table, variables: Variables, search: LaunchFinder) -> Table:
    service: Table = services[name].copy()
    if not (extends := service.pop("extends", None)):
        return service
    base = text(extends, "service") or text(extends)
    if isinstance(path := lookup(extends, "file"), Word) and posixpath.normpath(path.text) != posixpath.basename(
        path.line.file or search.files.named
    ):
        other = search.beside(path)
        services = (
            _loaded(other, _content(other, search), variables, search, whole=False)["services"]
            if other
            else Table(path.line)
        )
    if base not in tables(services):
        search.note(service.lines["extends"], "unresolved", f"What `{name}` takes by `extends` is not read.")
        return service
    with search.deeper():
        merged: Table = _merged(_extended(base, services, variables, search), service)
    return merged


def _in_one_form(service: Table, variables: Variables, search: LaunchFinder) -> Table:
    """So that the list of one file merges with the mapping of another."""
    for key in ("env_file", "profiles"):
        service[key] = as_list(service.get(key))
    for key in _REPLACED:
        if isinstance(line := service.get(key), Word):
            service[key] = split(line.but(re.sub(r"(?m)^[ \t]*#.*", "", line.text)))
            if any(word.text.startswith("#") for word in split(line)):
                message = f"`#` starts no comment in `{key}`. Only whole lines are left out: check `args`."
                search.note(line.line, "hazard", message)
    if isinstance(listing := service.get("environment"), list):
        service["environment"] = table = Table(service.lines["environment"])
        table.update(env_files.assignments(words(listing), variables))
        table.lines = {name: word.line for name, word in table.items()}
    return service


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, list) and isinstance(over, list):
        return [*base, *over]
    if not isinstance(base, Table) or not isinstance(over, Table):
        return over
    result = base.copy()
    result.lines = {**over.lines, **base.lines}
    for key, value in over.items():
        if key in over.replacing or (key in _REPLACED and isinstance(value, list)):
            result[key] = value
            if value is None:
                del result[key]
        elif value is not None or not isinstance(base.get(key), Table | list):
            result[key] = _merged(base.get(key), value)
    return result
