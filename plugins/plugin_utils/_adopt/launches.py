"""Which commands start an engine, behind `nohup`, `docker run`, `sh -c` and the like."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from .._engines.base.adopter import CommandLine
from .._types.problems import BadInput
from . import compose, docker, places, swap
from .engines import ADOPTERS, MENTION, SUBCOMMANDS, TITLES, of_all
from .flags import engine_by_flags
from .images import OTHER_SERVERS, is_engine_image
from .search import FoundLaunch, LaunchFinder, Skip
from .shell.script import Shell
from .trees import Table, documents
from .words import Command, Note, Word
from .wrappers import WRAPPERS, after, is_a_value, is_for_a_shell

_ONLY_MENTION = re.compile(
    r"echo|printf|pkill|pgrep|killall|grep|pip3?|cmake|make|git|ls|cp|mv|ln|chmod|which|test|type|hash|install|rm|"
    r"mkdir|touch|tail|cat|tee|curl|wget|systemctl|journalctl"
)
_MOST_WORDS = 1000
_QUESTIONS = {"--version", "--help", "-h", *of_all(lambda adopter: adopter.question_flags)}
_TYPICAL_FLAGS = set(of_all(lambda adopter: adopter.typical_flags))
_PYTHON_MODULES = of_all(lambda adopter: [f"{package}." for package in adopter.python_packages])


class Finder:
    def __init__(self, search: LaunchFinder) -> None:
        self._search = search
        self._panes: dict[str, Shell] = {}
        self._following: list[str] = []

    def script(self, source: Word, outer: Command, arguments: Sequence[Word] | None = None) -> None:
        Shell(outer, self._search, self.command, arguments).read(source)

    def container(self, *commands: Command) -> None:
        """A container or a unit, which is named when it is not ours."""
        with self._search.apart() as found:
            for command in commands:
                self.command(command)
        if not found.launches and commands and (first := commands[0]).words:
            what = f"`{first.name}`" if first.name else "This one"
            found.notes += first.notes
            message = f"{what} is left out, as it is not seen to start {TITLES}."
            found.notes.append(Note(first.words[0].line, "changed", message))
        self._search.found.add(found)

    def command(self, command: Command) -> None:
        words = list(command.words)
        if len(words) > _MOST_WORDS:
            name = self._search.name
            raise BadInput(f"A command in {name} has over {_MOST_WORDS} words. Check its quotes and backslashes.")
        programs = [posixpath.basename(word.text) for word in words]
        if not words or (programs[0] == "command" and programs[1:2] in (["-v"], ["-V"])):
            return
        if programs[0] in ("pip", "pip3") and "exec" in programs:
            self._search.note(words[0].line, "hazard", "A backslash joins this to `exec`. It is read as two commands.")
            words, programs = words[programs.index("exec") :], programs[programs.index("exec") :]
        if words[0].text.startswith("-") or (is_engine_image(words[0].text) and not command.container):
            self._fragment(command)
            return
        is_wrapped = WRAPPERS.fullmatch(programs[0]) or "=" in words[0].text or programs[:2] == ["docker", "exec"]
        for at in range(len(words) if is_wrapped else 1):
            self._search.spend(1 + (len(words) >> 6))
            if self._starts(replace(command, words=words[at:]), programs[:at]):
                return
            command = after(words[at:], programs[:at], command)
        texts = [word.text for word in words]
        other = next((name for name in programs[: 4 if is_wrapped else 1] if OTHER_SERVERS.match(name)), None)
        if other and not command.container and not command.name:
            self._search.note(words[0].line, "changed", f"`{other}` is left out: it is not {TITLES}.")
        elif not other and not _ONLY_MENTION.fullmatch(programs[0]) and _looks_like_one(texts):
            self._search.note(words[0].line, "unresolved", "This looks like part of a launch, and is not understood.")

    def _starts(self, command: Command, wrappers: Sequence[str]) -> bool:
        """Whether the first word is a program that we can follow."""
        first, *rest = command.words
        program, texts = posixpath.basename(first.text), [word.text for word in rest]
        if "send-keys" in wrappers and " " in first.text:
            # What was typed into the pane before still holds.
            pane = wrappers[wrappers.index("-t") + 1] if "-t" in wrappers[:-1] else ""
            self._panes.setdefault(pane, Shell(command, self._search, self.command)).read(first)
        elif (
            " " in first.text
            and (wrappers or not rest)
            and (MENTION.search(first.text) or is_for_a_shell(first, wrappers))
        ):
            self.script(first, command)
        elif found := _engine(CommandLine(program, texts, bool(first.unknown), is_a_value(wrappers, texts)), rest):
            engine, begin = found
            self._launch(engine, command, rest[begin:])
        elif program in ("docker", "podman", "nvidia-docker", "nerdctl", "docker-compose", "podman-compose"):
            return self._docker(program, command, rest)
        elif program == "llama-swap":
            self._swap(command, rest)
        elif program in ("sh", "bash", "zsh", "dash"):
            at = next((at for at, text in enumerate(texts[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", text)), None)
            if at is not None:
                at += texts[at + 1] == "--" and at + 2 < len(rest)
                self.script(rest[at + 1], command, rest[at + 3 :])
            elif paths := [at for at, text in enumerate(texts) if not re.fullmatch(r"[-+]\w+|--\w+|pipefail", text)]:
                return self._script_file(replace(command, words=rest[paths[0] :]), surely=True)
        else:
            return not first.text.startswith("-") and "=" not in first.text and self._script_file(command, surely=False)
        return True

    def _launch(self, engine: str, command: Command, words: Sequence[Word], skip: Skip | None = None) -> None:
        if not _QUESTIONS & {word.text for word in words}:
            words = words or [Word("", command.words[0].line)]
            self._search.found.launches.append(FoundLaunch(engine, replace(command, words=words), skip=skip))

    def _fragment(self, command: Command) -> None:
        """The end of a command whose first line was not copied."""
        line, texts = command.words[0].line, {word.text.partition("=")[0] for word in command.words}
        if any(map(is_engine_image, texts)) or texts & {"--gpus", "--volume", "--publish", "--ipc", "--runtime"}:
            self._docker("docker", command, [Word("run", line), *command.words])
        elif engine := engine_by_flags(command.words, {}):
            self._launch(engine, command, command.words, Skip(line, "no program stands before its flags"))
        else:
            self._search.note(line, "unresolved", "This looks like part of a launch, and is not understood.")

    def _docker(self, program: str, command: Command, rest: Sequence[Word]) -> bool:
        texts = [word.text for word in rest]
        verb = next((at for at, text in enumerate(texts[:6]) if text in ("run", "create", "compose", "exec")), None)
        if program.endswith("-compose") or (verb is not None and texts[verb] == "compose"):
            for inner in compose.invoked(
                command, rest[0 if program.endswith("-compose") else (verb or 0) + 1 :], self._search
            ):
                self.container(inner)
        elif verb is not None and texts[verb] == "exec":
            return False
        elif verb is not None and not {"network", "volume", "secret", "pod", "buildx"} & set(texts[:verb]):
            runtime = [rest[verb].but("--runtime=nvidia")] if program == "nvidia-docker" else []
            if inside := docker.inside(command, [*runtime, *rest[verb + 1 :]], self._search):
                self.container(inside)
        return True

    def _swap(self, command: Command, rest: Sequence[Word]) -> None:
        texts = [part for word in rest for part in word.text.split("=", 1)]
        at = next((at for at, text in enumerate(texts[:-1]) if text in ("-config", "--config")), None)
        name = texts[at + 1] if at is not None else "/app/config.yaml" if command.container else "config.yaml"
        file = self._search.beside(places.outside(command.words[0].but(name), command))
        config = next(iter(documents(file, self._search)), None) if file else None
        if isinstance(config, Table) and "models" in config:
            outer = replace(command, container=command.container and replace(command.container, ports=None))
            with self._search.deeper():
                for inner in swap.commands(config, outer, self._search):
                    self.container(inner)

    def _script_file(self, command: Command, *, surely: bool) -> bool:
        first, search = command.words[0], self._search
        path, is_script = places.outside(first, command), surely or first.text.endswith((".sh", ".bash"))
        name = search.locate(path) if is_script or "/" in first.text else None
        if name and name not in self._following and (is_script or search.files.is_script(name)):
            self._following.append(name)
            if file := search.beside(path):
                self.script(Word(file.text, file.start), command, command.words[1:])
            self._following.pop()
        elif is_script and not name:
            search.beside(path)
        return bool(is_script or (name and search.files.is_script(name)))


def _engine(call: CommandLine, rest: Sequence[Word]) -> tuple[str, int] | None:
    """The one that the call starts, and where its flags begin."""
    is_python = "python" in call.program.lower() or any(text.startswith(_PYTHON_MODULES) for text in call.arguments[:3])
    for engine, adopter in ADOPTERS.items():
        if (begin := adopter.flags_begin(call)) is not None:
            return engine, begin
        if adopter.may_start(call) and not is_python and engine_by_flags(rest, {}) == engine:
            return engine, 0
    return None


def _looks_like_one(texts: list[str]) -> bool:
    flags = {text.replace("_", "-").partition("=")[0] for text in texts}
    return bool(flags & _TYPICAL_FLAGS or texts[0] in SUBCOMMANDS or MENTION.search(" ".join(texts)))
