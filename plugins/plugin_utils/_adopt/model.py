"""A launch's weights, as `model`."""

from __future__ import annotations

import re

from .._engines.base.adopter import GgufFlags
from . import places
from .engines import of_all
from .reading import Reading
from .words import Command, Note, unresolved

_QUANTIZATION = re.compile(r"(?i)(?:^|[-._/])((?:UD-)?(?:I?Q\d\w*|B?F16|F32|MXFP4\w*))(?:-\d+-of-\d+)?\.gguf$")

_HUB_URL = re.compile(r"https://huggingface\.co/([\w.-]+/[\w.-]+)/resolve/main/([^?]+)(?:\?download=true)?")
_ROUTER_FLAGS = of_all(lambda adopter: adopter.router_flags)
_DEFAULTING_TO_MODEL = of_all(lambda adopter: adopter.flags_defaulting_to_model)


def _hub_gguf(launch: Reading, flags: GgufFlags) -> str | None:
    if (url := launch.take(flags.url)) and (parts := _HUB_URL.fullmatch(url[0].text)):
        words = [url[0].but(parts[1]), url[0].but(parts[2])]
    elif url:
        launch.note(url[0].line, "unresolved", f"`{flags.url}` is left out. Download the file, and give its path.")
        return None
    elif not (words := launch.take(flags.repository)):
        return None
    else:
        words = [words[0], *(launch.take(flags.file) or launch.take("--model") * (":" not in words[0].text))]
    launch.take("--model")  # only where the download was kept
    launch.notes += [unresolved(word, "`model`") for word in words if word.unknown]
    repo, _, tag = words[0].text.partition(":")
    for file in words[1:]:
        if in_file := _QUANTIZATION.search(file.text):
            return f"{repo}:{in_file[1]}"
        launch.note(file.line, "unresolved", f"Only a quantization can be named, not {file.text}. Check `model`.")
        return words[0].text
    if not tag and (in_name := _QUANTIZATION.search(re.sub(r"(?i)[-._]gguf$", "", repo) + ".gguf")):
        return f"{repo}:{in_name[1]}"  # such a repository holds that one only
    if not tag:
        tag = flags.default_quantization
        launch.remark("unresolved", f"No quantization is named, so `model` has {tag}. Check it.")
    return f"{repo}:{tag}"


def read_model(launch: Reading) -> tuple[str | None, str | None]:
    """As we name it, and as clients have."""
    if launch.adopter.gguf_flags and (hub := _hub_gguf(launch, launch.adopter.gguf_flags)):
        return hub, None
    if [word for flag in _ROUTER_FLAGS for word in launch.take(flag)]:
        message = "It is a router for several models, which are not read. Make an entry for each of them."
        launch.remark("unresolved", message)
    loose = [option for option in launch.options if not option.name and option.values[0].text not in ("$@", "$*")]
    words = launch.take("--model")
    if (
        loose
        and launch.adopter.model_is_positional
        and (not words or (launch.first is loose[0] and not loose[0].values[0].unknown))
    ):
        launch.options.remove(loose[0])
        words = loose[0].values
    words = [word for word in words if word.text]
    if not words or words[0].unknown:
        launch.notes.append(
            unresolved(words[0], "`model`") if words else Note(launch.line, "unresolved", "Set `model`.")
        )
        return (words[0].text if words else None), None
    word = words[0]
    for name in _DEFAULTING_TO_MODEL:
        if [value for flag in launch.flags() if flag.name == name for value in flag.values] == [word.text]:
            launch.take(name)
    on_hub = launch.adopter.takes_hub_ids and re.fullmatch(r"\w[\w.-]*/[\w.-]+", word.text) and ".gguf" not in word.text
    on_hub = on_hub and not _is_mounted(word.text, launch.command)
    if on_hub and launch.command.folder and not launch.command.container:
        launch.note(
            word.line, "unresolved", f"{word.text} is taken for a hub id, not a folder in {launch.command.folder}."
        )
    elif on_hub and launch.command.container and "huggingface" in " ".join(launch.command.container.volumes):
        launch.note(word.line, "changed", "It is downloaded anew, unless `model` names its folder in that hub cache.")
    return word.text if on_hub else places.host_path(word, launch.command, launch.notes), word.text


def _is_mounted(path: str, command: Command) -> bool:
    """By a volume of its own, which a hub id would not have."""
    source = places.mounted(path, command)
    return source is not None and places.mounted(".", command) is None
