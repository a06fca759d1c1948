"""Which commands start an engine, behind `nohup`, `docker run`, `sh -c` and the like."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import docker
from .shell import Shell
from .words import Command, Note, Word

_WRAPPERS = re.compile(
    r"nohup|exec|env|sudo|time|timeout|nice|ionice|chrt|taskset|numactl|stdbuf|setsid|command|screen|tmux|"
    r"uvx?|poetry|pipenv|pixi|conda|(micro)?mamba|srun|systemd-run|python[\d.]*|\$\w+|\$\(\.\.\.\)"
)
_ONLY_MENTION = re.compile(r"echo|printf|pkill|pgrep|killall|grep|pip3?|cmake|make|git|ls|cp|mv|ln|chmod|which|test")
_MENTION = re.compile(r"\bvllm serve|vllm\.entrypoints|llama-server|llama_cpp\.server")
_DEEPEST = 5


def launches(command: Command, notes: list[Note], depth: int = 0) -> Iterator[tuple[str, Command]]:
    """Each an engine, and a command with only the words after the program."""
    words, env = list(command.words), dict(command.env)
    programs = [posixpath.basename(word.text) for word in words]
    if programs[:1] in (["pip"], ["pip3"]) and "exec" in programs:
        notes.append(Note(words[0].line, "hazard", "A backslash joins this to `exec`. It is read as two commands."))
        words, programs = words[programs.index("exec") :], programs[programs.index("exec") :]
    for at, program in enumerate(programs if depth <= _DEEPEST else []):
        here, rest = replace(command, env=env), words[at + 1 :]
        following = [word.text for word in rest[:2]]
        if " " in words[at].text and _MENTION.search(words[at].text) and (at or len(words) == 1):
            for found in Shell(here, notes).commands(words[at].text, words[at].line):  # as after tmux
                yield from launches(found, notes, depth + 1)
            return
        if assignment := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[at].text, re.DOTALL):
            env[assignment[1]] = words[at]._replace(text=assignment[2])
        elif (program == "vllm" or words[at].unknown) and following[:1] == ["serve"]:
            yield "vllm", replace(here, words=rest[1:] or [words[at]._replace(text="")])
            return
        elif re.fullmatch(r"vllm\.entrypoints(\.openai)?\.api_server", program) and rest:
            yield "vllm", replace(here, words=rest)
            return
        elif re.fullmatch(r"llama-server(\.exe)?", program) or _is_llama_server(program, words[at:]):
            if {"--version", "--help", "-h", "--list-devices"} & set(programs):
                return
            yield "llama_cpp", replace(here, words=rest or [words[at]._replace(text="")])
            return
        elif inner := _commands_inside(program, here, rest, notes):
            yield from (launch for found in inner for launch in launches(found, notes, depth + 1))
            return
        elif not (_WRAPPERS.fullmatch(programs[0]) or "=" in words[0].text):
            break
    if words and not _ONLY_MENTION.fullmatch(programs[0]) and _looks_like_one([word.text for word in words]):
        notes.append(Note(words[0].line, "unresolved", "This looks like part of a launch, and is not understood."))


def _is_llama_server(program: str, words: Sequence[Word]) -> bool:
    """Under its old name, or behind a variable."""
    named_otherwise = program == "server" or (program.startswith("$") and words[1:2] and words[1].text.startswith("-"))
    return bool(named_otherwise) and any(word.text.endswith(".gguf") for word in words)


def _looks_like_one(texts: list[str]) -> bool:
    flags = {text.replace("_", "-").partition("=")[0] for text in texts}
    telling = {"--max-model-len", "--tensor-parallel-size", "--gpu-memory-utilization", "--ctx-size", "-ngl"}
    return bool(texts[0].startswith("-") or flags & telling or _MENTION.search(" ".join(texts)))


def _commands_inside(program: str, command: Command, rest: Sequence[Word], notes: list[Note]) -> list[Command]:
    texts = [word.text for word in rest]
    if program in ("docker", "podman", "nvidia-docker") and "run" in texts[:2]:
        inner = docker.inside(command, rest[texts.index("run") + 1 :], notes)
        return [replace(inner, name=inner.name or command.name)] if inner else []
    if program in ("sh", "bash", "zsh"):
        at = next((at for at, text in enumerate(texts[:-1]) if re.fullmatch(r"-\w*c", text)), None)
        if at is not None:
            return Shell(command, notes, rest[at + 3 :]).commands(texts[at + 1], rest[at + 1].line)
    if program == "eval" and rest:
        return Shell(command, notes).commands(" ".join(texts), rest[0].line)
    return []
