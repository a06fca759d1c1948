"""One launch as an entry of `llm_models`."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from .._config.keys import KEYS_OF_A_MODEL
from . import places, variables
from .arguments import left_over
from .cards import card_keys
from .model import read_model
from .reading import Reading, plain
from .search import Launch, Search
from .words import Line, Note, whole_number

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


@dataclass
class Entry:
    line: Line
    keys: dict[str, Any]
    notes: list[Note]
    has_key: bool


def read_entry(found: Launch, search: Search) -> Entry:
    launch = Reading(found, search)
    keys = _keys(launch)
    if "revision" in keys:
        keys["revision"] = str(keys["revision"])
    return Entry(launch.line, keys, launch.notes, launch.has_key)


def _keys(launch: Reading) -> dict[str, Any]:
    model, typed_model = read_model(launch)
    launch.drop_unknown()
    names = _served_names(launch, typed_model)
    label = launch.command.name or posixpath.basename((names[0] if names else model or "model").rstrip("/"))
    keys = {
        "name": re.sub(r"[^a-z0-9._]+", "-", label.lower().removesuffix(".gguf")).strip("-.")[:60] or "model",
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
    keys["state"] = "stopped" if launch.command.stopped else None
    idle: tuple[object, ...] = (None, [], {}, "auto", "-1", "127.0.0.1")
    return {key: keys[key] for key in KEYS_OF_A_MODEL if key == "model" or keys.get(key) not in idle}


def _served_names(launch: Reading, typed_model: str | None) -> list[str]:
    aliases = [word.text for option in launch.options if option.name == "--alias" for word in option.values]
    launch.take("--alias")
    own = [word.text for word in launch.take("--served-model-name")] or re.split(r"\s*,\s*", ",".join(aliases))
    names = [name for name in launch.command.served_names or own if name]
    return names or ([typed_model] if launch.engine == "vllm" and typed_model else [])


def _llama_cpp_sizes(launch: Reading, slots: object) -> dict[str, Any]:
    keys: dict[str, Any] = {"concurrency": slots}
    given = {option.name: [word.text for word in option.values] for option in launch.options}
    if "--kv-unified" not in given and whole_number("".join(given.get("--ctx-size", ""))) is not None:
        keys["context"] = (
            int(launch.text("--ctx-size") or 0) // (slots if isinstance(slots, int) and slots else 1) or None
        )
        if slots not in (None, 1):
            launch.note(launch.line, "changed", "`context` is for one request, and `-c` was for all slots together.")
    if given.get("--cache-type-k") == given.get("--cache-type-v"):
        keys["kv_cache_dtype"], _ = launch.text("--cache-type-k"), launch.take("--cache-type-v")
    return keys
