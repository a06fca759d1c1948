"""`docker run` and `podman run`: from the command outside to the one inside."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import env_files
from .images import Image, is_engine_image, started
from .search import LaunchFinder
from .words import Command, ContainerOptions, Word, part_of, split, unresolved

_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|rmi|detach|interactive|tty|init|privileged|read-only|read-only-tmpfs|publish-all|quiet|replace|"
    r"oom-kill-disable|no-healthcheck|no-hosts|sig-proxy|disable-content-trust|env-host|http-proxy|use-api-socket|"
    r"tls-verify|passwd|unsetenv-all)"
)
_SHORT = {"-e": "--env", "-v": "--volume", "-p": "--publish", "-w": "--workdir", "--net": "--network"}
_READ = ("--volume", "--mount", "--publish", "--workdir", "--network", "--entrypoint", "--volumes-from")


def inside(command: Command, arguments: Sequence[Word], search: LaunchFinder) -> Command | None:
    options: dict[str, list[Word]] = {}
    rest, notes = list(arguments), set(command.notes)
    while rest and (rest[0].text.startswith("-") or (rest[0].unknown and _image_follows(rest))):
        word = rest.pop(0)
        if not word.text.startswith("-"):
            notes.add(unresolved(word, "An option of the container"))
            continue
        name, joined, value = word.text.partition("=")
        if glued := re.fullmatch(r"-[dit]*([evpw])=?(.*)", word.text, re.DOTALL):
            name, joined, value = f"-{glued[1]}", glued[2], glued[2]
        takes_next = rest and not re.match(r"--?[a-z]", rest[0].text) and not is_engine_image(rest[0].text)
        if name != "--" and not _SWITCHES.fullmatch(name) and (joined or takes_next):
            options.setdefault(_SHORT.get(name, name), []).append(part_of(word, value) if joined else rest.pop(0))
    if not rest:
        return None
    notes |= {unresolved(word, f"`{name}`") for name in _READ for word in options.get(name, []) if word.unknown}

    def texts(name: str) -> list[str]:
        return [word.text for word in options.get(name, [])]

    env = dict(command.env) if any(word.text == "--env-host" for word in arguments) else {}
    with search.apart() as found:
        for file in filter(None, map(search.beside, options.get("--env-file", []))):
            env |= env_files.for_docker(file, command.env)
    env |= env_files.assignments(options.get("--env", []), command.env)
    mounts = [dict(part.partition("=")[::2] for part in text.split(",")) for text in texts("--mount")]
    binds = [
        f"{m.get('source', m.get('src', ''))}:{m.get('target', m.get('dst', m.get('destination')))}" for m in mounts
    ]
    devices = [
        *device_files(options.get("--device", [])),
        *(d for word in options.get("--gpus", []) for d in _gpus(word)),
    ]
    container = ContainerOptions(
        volumes([*texts("--volume"), *binds], command.folder),
        None if "host" in texts("--network") else texts("--publish"),
        devices if devices or "nvidia" in texts("--runtime") else None,
    )
    folder, label = (next(reversed(texts(name)), None) for name in ("--workdir", "--name"))
    label = command.name if command.served_names or not label or options["--name"][-1].unknown else label
    own = replace(command, words=rest[1:], env=env, folder=folder, name=label, container=container)
    entrypoint = _entrypoint(options["--entrypoint"][-1]) if "--entrypoint" in options else None
    return started(Image(rest[0]), entrypoint, replace(own, notes=frozenset({*notes, *found.notes})))


def _image_follows(words: Sequence[Word]) -> bool:
    return not is_engine_image(words[0].text) and any(is_engine_image(word.text) for word in words[1:])


def _entrypoint(word: Word) -> list[Word]:
    """podman also takes a JSON list."""
    return split(word.but(re.sub(r'^\[|\]$|(?<="),', " ", word.text)))


def volumes(binds: Sequence[str], folder: str | None) -> dict[str, str]:
    pairs = [re.split(r"(?<!^[A-Za-z]):|:(?![\\/])", bind)[:2] for bind in binds if ":" in bind]
    return {
        posixpath.normpath(inner): posixpath.normpath(posixpath.join(folder, outer))
        if folder and folder.startswith("/") and outer[:1] == "."
        else outer
        for outer, inner in (pair for pair in pairs if len(pair) == 2)
    }


def device_files(devices: Sequence[Word]) -> Iterator[Word]:
    """The cards among them, by their CDI names or their files."""
    for device in devices:
        if found := re.match(r"[\w.]*nvidia\.com/gpu=(.+)|(/dev/nvidia[0-9]+)\b", device.text):
            yield device.but(found[1] or found[2])
        elif device.unknown:
            yield device


def _gpus(word: Word) -> list[Word]:
    """A line of CSV, where a list of cards wants quotes. Without them it is taken as meant."""
    text = re.sub(r"""["'\\ ]""", "", word.text)
    if listing := re.search(r"device=(.*?)(,\w+=|$)", text):
        return [part_of(word, device.rpartition("gpu=")[2]) for device in listing[1].split(",")]
    count = re.search(r"(?:^|count=)(all|-1|[0-9]+)(?:,|$)", text)
    return [word if word.unknown else word.but(counted(count[1] if count else "1"))]


def counted(count: str) -> str:
    return "all" if count in ("all", "-1", "") else f"count={count}"
