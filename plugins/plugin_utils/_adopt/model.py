"""A launch's weights, as `model`."""

from __future__ import annotations

import re

from . import places
from .reading import Reading
from .words import Command, Note, unresolved

_QUANTIZATION = re.compile(r"(?i)(?:^|[-._/])((?:UD-)?(?:I?Q\d\w*|B?F16|F32|MXFP4\w*))(?:-\d+-of-\d+)?\.gguf$")

_HUB_URL = re.compile(r"https://huggingface\.co/([\w.-]+/[\w.-]+)/resolve/main/([^?]+)(?:\?download=true)?")


def _hub_gguf(launch: Reading) -> str | None:
    if (url := launch.take("--model-url")) and (parts := _HUB_URL.fullmatch(url[0].text)):
        words = [url[0].but(parts[1]), url[0].but(parts[2])]
    elif url:
        launch.note(url[0].line, "unresolved", "`--model-url` is left out. Download the file, and give its path.")
        return None
    elif not (words := launch.take("--hf-repo")):
        return None
    else:
        words = [words[0], *(launch.take("--hf-file") or launch.take("--model") * (":" not in words[0].text))]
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
        launch.note(launch.line, "unresolved", "No quantization is named, so `model` has Q4_K_M. Check it.")
    return f"{repo}:{tag or 'Q4_K_M'}"  # llama.cpp's own choice


def read_model(launch: Reading) -> tuple[str | None, str | None]:
    """As we name it, and as clients have."""
    if launch.engine == "llama_cpp" and (hub := _hub_gguf(launch)):
        return hub, None
    if launch.take("--models-dir") + launch.take("--models-preset"):
        message = "It is a router for several models, which are not read. Make an entry for each of them."
        launch.note(launch.line, "unresolved", message)
    loose = [option for option in launch.options if not option.name and option.values[0].text not in ("$@", "$*")]
    words = launch.take("--model")
    if (
        loose
        and launch.engine == "vllm"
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
    if [other.text for option in launch.options if option.name == "--tokenizer" for other in option.values] == [
        word.text
    ]:
        launch.take("--tokenizer")
    on_hub = launch.engine == "vllm" and re.fullmatch(r"\w[\w.-]*/[\w.-]+", word.text) and ".gguf" not in word.text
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
