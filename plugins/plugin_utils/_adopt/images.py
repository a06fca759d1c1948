"""What a container starts, from its image's name and the words after it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .flags import engine_by_flags
from .words import Command, Container, Note, Word

_VLLM = re.compile(r"vllm(?![\w.-]*(router|proxy|ui|exporter|client|gateway|bench))", re.IGNORECASE)
_LLAMA_CPP = re.compile(r"llama[._-]?(cpp(?![._-]?python)|server)", re.IGNORECASE)
_OFFICIAL_LLAMA_CPP = re.compile(r"(ggml-org|ggerganov)/llama\.cpp:(server|full|light)(-[a-z]{3,})?")
OTHER_SERVERS = re.compile(
    r"text-(embeddings|generation)-(inference|launcher|router)|sglang|ollama|llama[._-]?cpp[._-](python|server$)|"
    r"localai|local-ai|koboldcpp|lmdeploy|aphrodite|tritonserver|trtllm|tensorrt|tabbyapi|infinity(_emb|:|$)|"
    r"whisper|litellm|llamafile|sd-server|xinference|mlx_lm|open-webui|/nim/",
    re.IGNORECASE,
)
_PROGRAMS = re.compile(r"vllm|python[\d.]*|llama-(server|swap)|(ba)?sh|.*\.sh|env|uvx?|sleep|tail|ray|tini")


@dataclass(frozen=True)
class Image:
    name: Word
    entrypoint: Sequence[Word] | None = None  # None where only the name can tell
    arguments: Sequence[Word] = ()
    env: Mapping[str, Word] = field(default_factory=dict)
    folder: str | None = None


def is_engine_image(text: str) -> bool:
    return bool(re.fullmatch(r"[\w./:-]*(vllm-openai|/llama\.cpp(?=:))(:[\w.$-]+)?(@\S+)?", text))


def started(image: Image, entrypoint: Sequence[Word] | None, command: Command) -> Command:
    """`command` holds the container's own settings. An entry point of its own drops the image's arguments."""
    env, folder = {**image.env, **command.env}, command.folder or image.folder
    container, name, notes = command.container or Container(), image.name, set(command.notes)
    arguments = list(command.words or (image.arguments if entrypoint is None else ()))
    entrypoint = image.entrypoint if entrypoint is None else entrypoint
    if official := _OFFICIAL_LLAMA_CPP.search(name.text):
        folder, container = folder or "/app", replace(container, cpu_only=not official[3] and not name.unknown)
        env = {"LLAMA_ARG_HOST": name.but("0.0.0.0")._replace(unknown=()), **env} if official[2] == "server" else env
    elif "vllm/vllm-openai" in name.text:
        folder = folder or "/vllm-workspace"
    first = arguments[0].text if arguments else ""
    if entrypoint is None and not _PROGRAMS.fullmatch(posixpath.basename(first)):
        program = _program(name.text, first)
        if not program and not OTHER_SERVERS.search(name.text) and not official:
            program = {"vllm": "vllm", "llama_cpp": "llama-server"}.get(engine_by_flags(arguments, env) or "")
            if program and (first.startswith("-") or "/" in first or first in ("", "serve")):
                notes.add(Note(name.line, "unresolved", f"By its flags, this image is taken to start `{program}`."))
            else:
                program = None
        arguments = arguments[
            bool(program and first in ("serve", "--server", "-s") and (first != "-s" or "full" in name.text)) :
        ]
        entrypoint = [Word(text, name.line) for text in (["vllm", "serve"] if program == "vllm" else [program]) if text]
        entrypoint = entrypoint or [name]
    words = [*(entrypoint or ()), *arguments] or [name]
    return replace(command, words=words, env=env, folder=folder, container=container, notes=frozenset(notes))


def _program(image: str, first: str) -> str | None:
    if official := _OFFICIAL_LLAMA_CPP.search(image):
        serves = official[2] == "server" or (official[2] == "full" and first in ("--server", "-s"))
        return "llama-server" if serves else None
    if "llama-swap" in image:
        return "llama-swap"
    if OTHER_SERVERS.search(image.rpartition("/")[2]) and not re.search(r"vllm|cpp-server", image):
        return None
    return "vllm" if _VLLM.search(image) else "llama-server" if _LLAMA_CPP.search(image) else None
