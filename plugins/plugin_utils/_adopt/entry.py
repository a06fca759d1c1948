"""One launch as an entry of `llm_models`."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from .._wishes.wish import FORMS
from . import places, variables
from .arguments import left_over
from .cards import card_keys
from .docker import unresolved
from .formats import ReadBeside
from .reading import Reading, plain
from .words import Command, Note

_KEYS = {
    "vllm": {
        "--max-model-len": "context",
        "--max-num-seqs": "concurrency",
        "--revision": "revision",
        "--dtype": "dtype",
        "--kv-cache-dtype": "kv_cache_dtype",
    },
    "llama_cpp": {"--parallel": "concurrency"},
}
_QUANTIZATION = re.compile(r"(?i)(?:^|[-._/])((?:UD-)?(?:I?Q\d\w*|B?F16|F32|MXFP4\w*))(?:-\d+-of-\d+)?\.gguf$")


@dataclass
class Entry:
    line: int
    keys: dict[str, Any]
    notes: list[Note]
    has_key: bool


def read_entry(engine: str, command: Command, beside: ReadBeside) -> Entry:
    launch = Reading(engine, command, beside)
    keys = _keys(launch)
    if "revision" in keys:
        keys["revision"] = str(keys["revision"])
    return Entry(command.words[0].line, keys, launch.notes, launch.has_key)


def _keys(launch: Reading) -> dict[str, Any]:
    if launch.command.conditional:
        launch.note(launch.line, "unresolved", "It starts under a condition. Take it out if it should not run.")
    model, typed_model = _model(launch)
    launch.drop_unknown()
    names = [word.text for word in launch.take("--served-model-name")] or (launch.text("--alias") or "").split(",")
    names = [name for name in names if name] or [typed_model or ""] * bool(launch.engine == "vllm" and typed_model)
    label = launch.command.name or posixpath.basename((names[0] if names else model or "model").rstrip("/"))
    keys = {
        "name": re.sub(r"[^a-z0-9._]+", "-", label.lower().removesuffix(".gguf")).strip("-")[:60] or "model",
        "model": model,
        "served_names": names,
        "engine": launch.engine,
        **{key: plain(text) for flag, key in _KEYS[launch.engine].items() if (text := launch.text(flag))},
        **card_keys(launch),
    }
    keys |= _llama_cpp_sizes(launch, keys.pop("concurrency", None)) if launch.engine == "llama_cpp" else {}
    listen, port = places.address(
        launch.engine, launch.text("--host"), launch.text("--port"), launch.command, launch.notes
    )
    keys |= {"listen": listen, "port": plain(port), "args": left_over(launch)}
    keys["env"] = variables.environment(launch.engine, launch.command, launch.notes)
    idle: tuple[object, ...] = (None, [], {}, "auto", "-1", "127.0.0.1")
    return {key: keys[key] for key in FORMS if key == "model" or keys.get(key) not in idle}


def _model(launch: Reading) -> tuple[str | None, str | None]:
    """As we name it, and as clients have."""
    if repo := launch.text("--hf-repo"):
        quantization = _QUANTIZATION.search(launch.text("--hf-file") or "")
        default = "" if ":" in repo else ":Q4_K_M"  # llama.cpp's own
        if default and not quantization:
            launch.note(launch.line, "unresolved", "No quantization is named, so `model` has Q4_K_M. Check it.")
        return f"{repo.partition(':')[0]}:{quantization[1]}" if quantization else repo + default, repo
    loose = [option for option in launch.options if not option.name and option.values[0].text not in ("$@", "$*")]
    words = launch.take("--model")
    if loose and launch.engine == "vllm" and (not words or launch.options[0] is loose[0]):
        launch.options.remove(loose[0])
        words = loose[0].values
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
    if on_hub and launch.command.folder and not launch.command.container:
        launch.note(
            word.line, "unresolved", f"{word.text} is taken for a hub id, not a folder in {launch.command.folder}."
        )
    elif on_hub and launch.command.container and "huggingface" in " ".join(launch.command.container.volumes):
        launch.note(word.line, "changed", "It is downloaded anew, unless `model` names its folder in that hub cache.")
    return word.text if on_hub else places.host_path(word, launch.command, launch.notes), word.text


def _llama_cpp_sizes(launch: Reading, slots: object) -> dict[str, Any]:
    keys: dict[str, Any] = {"concurrency": slots}
    given = {option.name: [word.text for word in option.values] for option in launch.options}
    if "--kv-unified" not in given and "".join(given.get("--ctx-size", "")).isdigit():
        keys["context"] = (
            int(launch.text("--ctx-size") or 0) // (slots if isinstance(slots, int) and slots else 1) or None
        )
        if slots not in (None, 1):
            launch.note(launch.line, "changed", "`context` is for one request, and `-c` was for all slots together.")
    if given.get("--cache-type-k") == given.get("--cache-type-v"):
        keys["kv_cache_dtype"], _ = launch.text("--cache-type-k"), launch.take("--cache-type-v")
    return keys
