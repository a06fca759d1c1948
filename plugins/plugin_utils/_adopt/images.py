"""What a container starts, from its image's name and the words after it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._engines.base.adopter import OfficialImage
from .engines import ADOPTERS, SUBCOMMANDS, any_of
from .flags import engine_by_flags
from .words import Command, ContainerOptions, Note, Word

OTHER_SERVERS = re.compile(
    r"text-(embeddings|generation)-(inference|launcher|router)|sglang|ollama|llama[._-]?cpp[._-](python|server$)|"
    r"localai|local-ai|koboldcpp|lmdeploy|aphrodite|tritonserver|trtllm|tensorrt|tabbyapi|infinity(_emb|:|$)|"
    r"whisper|litellm|llamafile|sd-server|xinference|mlx_lm|open-webui|/nim/",
    re.IGNORECASE,
)
_ENGINE_PROGRAM = any_of(lambda adopter: [re.escape(adopter.command[0])])
_PROGRAMS = re.compile(rf"{_ENGINE_PROGRAM}|python[\d.]*|llama-swap|(ba)?sh|.*\.sh|env|uvx?|sleep|tail|ray|tini")
_BARE_IMAGE = re.compile(rf"[\w./:-]*{any_of(lambda adopter: adopter.bare_image_patterns)}(:[\w.$-]+)?(@\S+)?")
_SURE_IMAGE = re.compile(any_of(lambda adopter: adopter.sure_image_patterns))
_FORK = (
    "The image {} is not from the engine's makers. If it is a fork, it may have flags and tensor types that ours "
    "lacks. Then add the fork to `llm_engines`, and name it as `variant`."
)


@dataclass(frozen=True)
class Image:
    name: Word
    entrypoint: Sequence[Word] | None = None  # None where only the name can tell
    arguments: Sequence[Word] = ()
    env: Mapping[str, Word] = field(default_factory=dict)
    folder: str | None = None


def is_engine_image(text: str) -> bool:
    return bool(_BARE_IMAGE.fullmatch(text))


def started(image: Image, entrypoint: Sequence[Word] | None, command: Command) -> Command:
    """`command` holds the container's own settings. An entry point of its own drops the image's arguments."""
    env, folder = {**image.env, **command.env}, command.folder or image.folder
    container, name, notes = command.container or ContainerOptions(), image.name, set(command.notes)
    arguments = list(command.words or (image.arguments if entrypoint is None else ()))
    entrypoint = image.entrypoint if entrypoint is None else entrypoint
    first = arguments[0].text if arguments else ""
    program, official = _known(name.text, first)
    if official:
        folder = folder or official.folder
        container = replace(container, cpu_only=official.cpu_only and not name.unknown)
        env = {**{variable: Word(value, name.line) for variable, value in official.env.items()}, **env}
    if entrypoint is None and not _PROGRAMS.fullmatch(posixpath.basename(first)):
        may_be_ours = not program and not official and not OTHER_SERVERS.search(name.text)
        lacks_program = first.startswith("-") or "/" in first or first in ("", *SUBCOMMANDS)
        if may_be_ours and lacks_program and (engine := engine_by_flags(arguments, env)):
            program = ADOPTERS[engine].command
            notes.add(Note(name.line, "unresolved", f"By its flags, this image is taken to start `{program[0]}`."))
        if program and not official and not name.unknown and "/" in name.text and "llama-swap" not in program:
            notes.add(Note(name.line, "unresolved", _FORK.format(name.text.rpartition("@")[0] or name.text)))
        if program and any(adopter.selects_server(name.text, first) for adopter in ADOPTERS.values()):
            arguments = arguments[1:]
        entrypoint = [Word(text, name.line) for text in program] or [name]
    words = [*(entrypoint or ()), *arguments] or [name]
    return replace(command, words=words, env=env, folder=folder, container=container, notes=frozenset(notes))


def _known(image: str, first: str) -> tuple[Sequence[str], OfficialImage | None]:
    """What it starts by its name, and its defaults where those are known."""
    for adopter in ADOPTERS.values():
        if official := adopter.official_image(image, first):
            return adopter.command if official.serves else (), official
    if "llama-swap" in image:
        return ["llama-swap"], None
    if not OTHER_SERVERS.search(image.rpartition("/")[2]) or _SURE_IMAGE.search(image):
        for adopter in ADOPTERS.values():
            if any(re.search(pattern, image, re.IGNORECASE) for pattern in adopter.image_patterns):
                return adopter.command, None
    return (), None
