"""Tells a file's format by its content, and finds its commands."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml

from . import docker
from .shell import Shell
from .words import Command, Container, Note, Word, interpolate

ReadBeside = Callable[[str], str | None]  # the text of a file of that name, beside the input


def commands_in(text: str, name: str, beside: ReadBeside, notes: list[Note]) -> list[Command]:
    if text.startswith("#!") or re.search(r"^(sudo )?(cat|tee)\b.*<<", text, re.MULTILINE):  # it may write the others
        return Shell(Command([]), notes).commands(text)
    if re.search(r"^\s*\[Service\]", text, re.MULTILINE):
        return list(_unit(text, name, beside, notes))
    if re.search(r"^\s*(services|containers):\s*(#.*)?$", text, re.MULTILINE):
        return list(_containers(text, beside, notes))
    if re.search(r"^FROM \S+", text, re.MULTILINE):
        return [_dockerfile(text, notes)]
    return Shell(Command([]), notes).commands(text)


def _variables(text: str, line: int = 0) -> dict[str, Word]:
    entries = re.findall(r"""(?m)^\s*(?:export )?(\w+)=(["']?)(.*?)\2(?:\s+#.*)?\s*$""", text)
    return {name: Word(value, line) for name, _, value in entries}


def _logical_lines(text: str) -> Iterator[list[tuple[int, str]]]:
    """In units and Dockerfiles, a comment does not end a continued line."""
    pieces = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line.startswith(("#", ";")):
            pieces.append((number, line.removesuffix("\\")))
            if not line.endswith("\\"):
                yield pieces
                pieces = []
    yield from [pieces] * bool(pieces)


def _split(text: str, line: int) -> list[Word]:
    try:
        return [Word(word, line) for word in shlex.split(text)]
    except ValueError:
        return [Word(word, line, ("a quote that never closes",)) for word in text.split()]


def _unit(text: str, name: str, beside: ReadBeside, notes: list[Note]) -> Iterator[Command]:
    env, folder, starts = dict[str, Word](), None, list[list[Word]]()
    for pieces in _logical_lines(text):
        line, (key, _, value) = pieces[0][0], map(str.strip, " ".join(piece for _, piece in pieces).partition("="))
        if key == "Environment":
            env |= dict(docker.environment(_split(value, line), {}))
        elif key == "EnvironmentFile" and (found := beside(value.lstrip("-"))) is not None:
            env |= _variables(found, line)
        elif key == "EnvironmentFile":
            notes.append(Note(line, "unresolved", f"{value.lstrip('-')} is not read. Put a copy beside the unit."))
        elif key == "WorkingDirectory":
            folder = value.lstrip("-")
        elif key == "ExecStart":
            words = _split(value.lstrip("-@:+!"), line)
            starts.append([w._replace(line=next((n for n, piece in pieces if w.text in piece), line)) for w in words])
    for start in filter(None, starts):
        words = [word for raw in start for word in _as_systemd_expands(raw, env)]
        yield Command(words, env, folder, re.sub(r"\.service$", "", name))


def _as_systemd_expands(raw: Word, env: Mapping[str, Word]) -> list[Word]:
    word = interpolate(raw.text.replace("%%", "%"), raw.line, env)
    unknown = (*raw.unknown, *word.unknown, *re.findall(r"%[hiIuUtn]", raw.text.replace("%%", "")))
    return (
        _split(word.text, raw.line)
        if re.fullmatch(r"\$\w+", raw.text) and not unknown
        else [word._replace(unknown=unknown)]
    )


def _dockerfile(text: str, notes: list[Note]) -> Command:
    parts: dict[str, list[Word]] = {}
    for pieces in _logical_lines(text):
        line, (key, _, value) = pieces[0][0], " ".join(piece for _, piece in pieces).partition(" ")
        try:
            words = [Word(str(word), line) for word in json.loads(value)] if value.startswith("[") else None
        except ValueError:
            words = None
        if words is None and key in ("CMD", "ENTRYPOINT") and not value.startswith("-"):
            words = [Word(word, line) for word in ("sh", "-c", value)]
        if key == "ENV":
            parts.setdefault(key, []).extend(_split(re.sub(r"^(\w+) +", r"\1=", value), line))
        else:
            parts[key] = words or _split(value, line)
    command = docker.with_program(parts["FROM"][0], parts.get("ENTRYPOINT", []), parts.get("CMD", []))
    return Command(command, dict(docker.environment(parts.get("ENV", []), {})), container=Container())


class _Loader(yaml.SafeLoader):
    """Every scalar is a Word: YAML would read the ports 22:22 as a number."""


for _tag in ("str", "int", "float", "bool", "timestamp"):
    _Loader.add_constructor(
        f"tag:yaml.org,2002:{_tag}",
        lambda _, node: Word(node.value, node.start_mark.line + 1 + (getattr(node, "style", "") in ("|", ">"))),
    )


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = next((v for k, v in value.items() if k and k.text == key), None) if isinstance(value, dict) else None
    return value


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _containers(text: str, beside: ReadBeside, notes: list[Note]) -> Iterator[Command]:
    """Of compose files and of Kubernetes' pods."""
    for document in yaml.load_all(text, _Loader):
        for name, service in services.items() if isinstance(services := _field(document, "services"), dict) else ():
            command = _service(name.text, service, _variables(beside(".env") or ""))
            yield replace(command, env={**_env_files(_field(service, "env_file"), beside, notes), **command.env})
            if _field(service, "extends"):
                notes.append(Note(name.line, "unresolved", f"What {name.text} takes by `extends` is not read."))
        spec = _field(document, "spec", "template", "spec") or _field(document, "spec") or document
        for container in _items(_field(spec, "containers")):
            words = [w for key in ("command", "args") for w in _items(_field(container, key)) if isinstance(w, Word)]
            count, image = len(_items(_field(container, "command"))), _field(container, "image") or Word("", 0)
            entries = [(_field(entry, "name"), _field(entry, "value")) for entry in _items(_field(container, "env"))]
            env = {name.text: value or name._replace(unknown=("the cluster",)) for name, value in entries if name}
            name = _field(container, "name")
            yield Command(
                docker.with_program(image, words[:count], words[count:]), env, None, name and name.text, Container()
            )


def _env_files(listing: Any, beside: ReadBeside, notes: list[Note]) -> dict[str, Word]:
    env: dict[str, Word] = {}
    for entry in [listing] if isinstance(listing, Word) else _items(listing):
        if isinstance(name := _field(entry, "path") or entry, Word):
            if (text := beside(name.text)) is None:
                notes.append(Note(name.line, "unresolved", f"{name.text} is not read. Put a copy beside this file."))
            env |= _variables(text or "", name.line)
    return env


def _service(name: str, service: Any, variables: Mapping[str, Word]) -> Command:
    def filled(word: Any) -> Word:
        if isinstance(word, dict):  # JSON that YAML has read
            return Word("{...}", next(iter(word), Word("", 0)).line, ("JSON without quotes around it",))
        return interpolate(word.text, word.line, variables) if isinstance(word, Word) else Word("", 0)

    def words(key: str) -> list[Word]:
        if not isinstance(value := _field(service, key), Word):
            return list(map(filled, _items(value)))
        return [
            word._replace(unknown=word.unknown or part.unknown)
            for part in _split(value.text, value.line)
            for word in [filled(part)]
        ]

    def joined(key: str, *fields: str) -> list[str]:
        """The long form of a port or a volume, as the short one."""
        entries = [[e] if isinstance(e, Word) else [_field(e, f) for f in fields] for e in _items(_field(service, key))]
        return [":".join(filled(part).text for part in entry if part) for entry in entries]

    listing = _field(service, "environment")
    if isinstance(listing, dict):
        listing = [
            Word(f"{key.text}={value.text}", key.line) if isinstance(value, Word) else key
            for key, value in listing.items()
        ]
    reserved = _items(_field(service, "deploy", "resources", "reservations", "devices"))
    on_host = filled(_field(service, "network_mode")).text == "host"
    container = Container(
        docker.volumes(joined("volumes", "source", "target"), None),
        None if on_host else joined("ports", "host_ip", "published", "target"),
        [filled(device).text for entry in reserved for device in _items(_field(entry, "device_ids"))],
    )
    command = docker.with_program(filled(_field(service, "image")), words("entrypoint"), words("command"))
    env = dict(docker.environment(list(map(filled, _items(listing))), variables))
    return Command(command, env, filled(_field(service, "working_dir")).text or None, name, container)
