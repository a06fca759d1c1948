"""`docker run`: from the command outside to the one inside."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from .words import Command, Container, Note, Word

_SWITCHES = re.compile(r"-[ditPq]+|--(rm|detach|interactive|tty|init|privileged|read-only|publish-all|quiet|replace)")
_SHORT = {"-e": "--env", "-v": "--volume", "-p": "--publish", "-w": "--workdir", "--net": "--network"}
_READ = ("--env", "--volume", "--mount", "--publish", "--workdir", "--network", "--gpus", "--device", "--entrypoint")


def inside(command: Command, arguments: Sequence[Word], notes: list[Note]) -> Command | None:
    options: dict[str, list[Word]] = {}
    rest = list(arguments)
    while rest and (rest[0].text.startswith("-") or (rest[0].unknown and _image_follows(rest[1:]))):
        word = rest.pop(0)
        if not word.text.startswith("-"):
            notes.append(unresolved(word, "An option of the container"))
            continue
        name, joined, value = word.text.partition("=")
        if glued := re.fullmatch(r"(-[evpw])([^=].*)", word.text):
            name, joined, value = glued[1], "=", glued[2]
        if not _SWITCHES.fullmatch(name) and (joined or (rest and not re.match(r"--?[a-z]", rest[0].text))):
            options.setdefault(_SHORT.get(name, name), []).append(word._replace(text=value) if joined else rest.pop(0))
    if not rest:
        return None
    for name in _READ[1:]:
        notes += [unresolved(word, f"`{name}`") for word in options.get(name, []) if word.unknown]
    notes += [Note(word.line, "unresolved", f"{word.text} is not read.") for word in options.get("--env-file", [])]

    def texts(name: str) -> list[str]:
        return [word.text for word in options.get(name, [])]

    env = dict(environment(options.get("--env", []), command.env))
    mounts = [dict(part.partition("=")[::2] for part in text.split(",")) for text in texts("--mount")]
    binds = [f"{m.get('source', m.get('src'))}:{m.get('target', m.get('dst', m.get('destination')))}" for m in mounts]
    container = Container(
        volumes([*texts("--volume"), *binds], command.folder),
        None if texts("--network") == ["host"] else texts("--publish"),
        _devices(options, notes),
    )
    words = with_program(rest[0], options.get("--entrypoint", []), rest[1:])
    folder, label = (next(iter(texts(name)), None) for name in ("--workdir", "--name"))
    return Command(words, env, folder, label, container, command.conditional)


def _image_follows(words: Sequence[Word]) -> bool:
    return any(re.fullmatch(r"[\w./-]*(vllm-openai|llama\.cpp)(:[\w.-]+)?", word.text) for word in words)


def unresolved(word: Word, what: str) -> Note:
    return Note(word.line, "unresolved", f"{what} depends on {word.unknown[0]}, which is not known here.")


def environment(entries: Sequence[Word], outside: Mapping[str, Word]) -> Iterator[tuple[str, Word]]:
    """A name with no value takes the one that it has outside."""
    for entry in entries:
        name, has_value, value = entry.text.partition("=")
        inherited = outside.get(name, Word(f"${name}", entry.line, (f"${name}",)))
        yield name, entry._replace(text=value) if has_value else inherited


def volumes(binds: Sequence[str], folder: str | None) -> dict[str, str]:
    pairs = [bind.split(":")[:2] for bind in binds if ":" in bind]
    return {
        posixpath.normpath(inner): posixpath.normpath(posixpath.join(folder, outer))
        if folder and outer[:1] == "."
        else outer
        for outer, inner in pairs
    }


def _devices(options: Mapping[str, list[Word]], notes: list[Note]) -> list[str]:
    devices = [word.text.rpartition("=")[2] for word in options.get("--device", []) if "nvidia.com/gpu=" in word.text]
    for word in options.get("--gpus", []):
        if listing := re.search(r"device=([\w,-]+?)(,capabilities|[^\w,-]|$)", word.text):
            devices += listing[1].split(",")
        elif word.text.isdigit():
            message = f"`--gpus {word.text}` is a count, and names no card. The plan chooses; set `gpus` to pin it."
            notes.append(Note(word.line, "hazard", message))
    return [device for device in devices if device != "all"]


def with_program(image: Word, entrypoint: Sequence[Word], arguments: Sequence[Word]) -> list[Word]:
    """An image's own entry point is told by its name, or else by its flags."""
    first = posixpath.basename(arguments[0].text) if arguments else ""
    if entrypoint or re.fullmatch(r"vllm|python[\d.]*|llama-server|(ba)?sh", first):
        return [*entrypoint, *arguments]
    flags = " ".join(word.text for word in arguments).replace("_", "-")
    if "vllm" not in image.text.lower() and (re.search(r"llama[._-]?cpp", image.text) or ".gguf" in flags):
        return [image._replace(text="llama-server"), *arguments]
    if "vllm" in image.text.lower() or re.search(r"--(model|tensor-parallel|max-model-len|served-model)", flags):
        return [image._replace(text="vllm"), *[image._replace(text="serve")] * (first != "serve"), *arguments]
    return [image, *arguments]
