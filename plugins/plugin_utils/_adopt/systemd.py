"""What a systemd service, or one of podman's `.container` units, starts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from . import env_files
from .escapes import unescape
from .search import LaunchFinder
from .unit_files import Setting, UnitFile
from .words import Command, Note, Word, joined, part_of, split, unset

_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|\S)+""")
_PART = re.compile(r""""((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|((?:\\.|[^"'\\])+)|(.)""")
_NOT_FOLLOWED = ("RootDirectory", "RootImage", "BindPaths", "BindReadOnlyPaths", "DeviceAllow", "PassEnvironment")
_PODMAN_OPTIONS = {
    "AddDevice": "--device", "ContainerName": "--name", "Entrypoint": "--entrypoint", "EnvironmentFile": "--env-file",
    "Mount": "--mount", "Network": "--network", "PublishPort": "--publish", "Volume": "--volume",
    "WorkingDir": "--workdir",
}  # fmt: skip


def commands(unit: UnitFile, search: LaunchFinder) -> Iterator[Command]:
    with search.apart() as found:
        env = _environment(unit, search)
    notes = {
        Note(setting.value.line, "unresolved", f"`{key}` is not followed. Check the paths, cards and variables.")
        for key in _NOT_FOLLOWED
        for setting in unit.values(key)
    }
    folders = [_specified(setting.value, unit.name).text.lstrip("-") for setting in unit.values("WorkingDirectory")]
    label = unit.name.rpartition(".")[0].rstrip("@") or None
    outer = Command([], env, folders[-1] if folders else None, label, notes=frozenset({*notes, *found.notes}))
    starts = [words for setting in unit.values("ExecStart") for words in _command_lines(setting, unit.name)]
    for words in filter(None, [*starts, _podman_run(unit)]):
        prefix = re.split(r"[^-@:+!|]", words[0].text)[0]
        words = [words[0].but(words[0].text[len(prefix) :]), *words[1 + ("@" in prefix) :]]
        if ":" not in prefix:
            words = [word for raw in words for word in _expanded(raw, env, search)]
        if "|" in prefix:
            words = [words[0].but("sh"), words[0].but("-c"), joined(words, words[0].line, " ")]
        yield Command(words, outer.env, outer.folder, outer.name, notes=outer.notes)


def _environment(unit: UnitFile, search: LaunchFinder) -> dict[str, Word]:
    """The files win, wherever they stand."""
    entries = [word for setting in unit.values("Environment") for word in _words(setting, unit.name)]
    for word in entries:
        if "=" not in word.text:
            search.note(word.line, "hazard", "systemd ends a value at a space. Put quotes around the whole assignment.")
    env = dict(env_files.assignments([word for word in entries if "=" in word.text], {}))
    for setting in unit.values("EnvironmentFile"):
        if file := search.beside(_specified(setting.value.but(setting.value.text.lstrip("-")), unit.name)):
            env |= env_files.for_systemd(file, search)
    dropped = {word.text for setting in unit.values("UnsetEnvironment") for word in _words(setting, unit.name)}
    return {name: word for name, word in env.items() if not {name, f"{name}={word.text}"} & dropped}


def _words(setting: Setting, name: str) -> Iterator[Word]:
    pieces = setting.pieces
    for raw in _WORD.findall(setting.value.text):
        pieces = pieces[next((at for at, piece in enumerate(pieces[:8]) if raw in piece.text), 0) :]
        parts = _PART.findall(raw)
        unknown = ("a quote that never closes",) if any(part[3] for part in parts) else ()
        yield _specified(Word("".join(unescape("".join(part)) for part in parts), pieces[0].line, unknown), name)


def _command_lines(setting: Setting, name: str) -> list[list[Word]]:
    lines: list[list[Word]] = [[]]
    for word in _words(setting, name):
        if word.text == ";":
            lines.append([])
        else:
            lines[-1].append(word)
    return lines


def _specified(word: Word, name: str) -> Word:
    stem = name.rpartition(".")[0]
    prefix, _, instance = stem.partition("@")
    known = {"%": "%", "p": prefix, "i": instance, "I": unescape(instance.replace("-", "/"))}
    known |= {} if stem.endswith("@") else {"n": name, "N": stem}
    unknown = [f"%{letter}" for letter in re.findall(r"%([%a-zA-Z])", word.text) if not known.get(letter)]
    text = re.sub(r"%([%a-zA-Z])", lambda found: known.get(found[1]) or found[0], word.text)
    return Word(text, word.line, (*word.unknown, *unknown))


def _expanded(raw: Word, env: Mapping[str, Word], search: LaunchFinder) -> list[Word]:
    """`$NAME` counts only as a whole word, and is split. `${NAME}` counts anywhere. There are no defaults."""
    if re.fullmatch(r"\$\w+", raw.text):
        return split(search.limited(env.get(raw.text[1:], unset(raw.text[1:], raw.line)))._replace(line=raw.line))
    pieces = []
    for at, piece in enumerate(re.split(r"(\$\$|\$\{\w+\})", raw.text)):
        if at % 2:
            value = raw.but("$") if piece == "$$" else env.get(piece[2:-1], unset(piece[2:-1], raw.line))
        else:
            left = (f"a `${name}` that systemd does not expand" for name in re.findall(r"\$\{?([A-Za-z_]\w*)", piece))
            value = Word(piece, raw.line, (*raw.unknown, *left))
        pieces.append(search.limited(value))
    return [search.limited(joined(pieces, raw.line))]


def _podman_run(unit: UnitFile) -> list[Word]:
    def words(key: str) -> list[Word]:
        return [word for setting in unit.values(key, "Container") for word in _words(setting, unit.name)]

    if not (images := words("Image")):
        return []
    options = [
        _specified(setting.value.but(f"{option}={setting.value.text}"), unit.name)
        for key, option in _PODMAN_OPTIONS.items()
        for setting in unit.values(key, "Container")
    ]
    options += [part_of(word, f"--env={word.text}") for word in words("Environment")]
    return [
        Word("podman", images[-1].line),
        Word("run", images[-1].line),
        *options,
        *words("PodmanArgs"),
        images[-1],
        *words("Exec"),
    ]
