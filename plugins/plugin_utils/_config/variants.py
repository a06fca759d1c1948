"""`llm_engines`: the user's variants, each made from one that is there already."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._system.urls import without_login
from .._engines import BUILT_IN, ENGINES
from .._types import parsers
from .._types.problems import BadInput, did_you_mean, listed
from .._types.secrecy import is_name
from .._types.variant import Capability, Git, OwnBinary, Pip, Url, Variant
from .args import parse_args, split_line
from .environment import parse_environment
from .keys import engine_name

_ENGINES_KEYS = tuple(dict.fromkeys(key for engine in ENGINES.values() for key in engine.variant_keys))
_KEYS = (
    *("name", "engine", "based_on", "version", "source", "cuda", "architectures", "env", "args", "start_timeout"),
    *("build_args", "key_flag", *_ENGINES_KEYS),
)


def parse_variants(key: str, value: object) -> tuple[Variant, ...]:
    """With ours. A new variant comes after the built-in ones, so adding it changes no running model."""
    if not isinstance(value, list):
        raise BadInput(f"`{key}` must be a list, but is {parsers.kind_of(value)}. Start each variant with `- name:`.")
    table = {variant.name: variant for variant in BUILT_IN}
    for position, item in enumerate(value, 1):
        label = item["name"] if isinstance(item, dict) and is_name(str(item.get("name", ""))) else position
        try:
            variant = _variant(parsers.mapping("the variant", item, _KEYS), table)
        except BadInput as mistake:
            raise BadInput(f"Variant {label} of `{key}`: {mistake.message}") from None
        table[variant.name] = variant
    return tuple(table.values())


def _variant(entries: dict[str, Any], table: dict[str, Variant]) -> Variant:
    name = parsers.text("name", entries.get("name"))
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,40}", name, re.ASCII):
        raise BadInput("`name` takes up to 40 letters, digits and `._-`.")
    origin = parsers.optional(entries, "based_on", parsers.text) or name
    if origin not in table:
        raise BadInput(f"`based_on` must name one of {listed(table, 'or')}.{did_you_mean(origin, table)}")
    variant = replace(table[origin], name=name)
    if parsers.optional(entries, "engine", engine_name) not in (None, variant.engine):
        raise BadInput(f"It starts from {origin}, whose engine is {variant.engine}. Correct `engine` or `based_on`.")
    if "source" in entries:
        source = _source(variant.engine, entries["source"])
        pinned = re.search(r"==([\w.+]+)$", source.requirement) if isinstance(source, Pip) else None
        version = pinned[1] if pinned else source.ref if isinstance(source, Git) else "own"
        tried = variant.tried or isinstance(source, OwnBinary)  # which its owner has run
        variant = replace(
            variant, source=source, second_source=None, version=version, flags_recorded=False, tried=tried
        )
    elif "version" in entries and entries["version"] != variant.version:
        raise BadInput(
            f"`version` only labels a variant. To install another release than {variant.version}, give `source`."
        )
    architectures = _architectures(entries["architectures"]) if "architectures" in entries else variant.architectures
    cuda = _cuda(entries["cuda"]) if entries.get("cuda") is not None else variant.cuda
    if architectures and not cuda:
        raise BadInput('It has cards in `architectures` and no `cuda`. Add it, as in cuda: "12.8".')
    if cuda and int(cuda.partition(".")[0]) >= 13 and min(architectures, default=(9, 0)) < (7, 5):
        raise BadInput(f'CUDA {cuda} makes no code for cards before 7.5. Use a CUDA 12 build, as in cuda: "12.8".')
    if cuda and cuda[:2] not in ("12", "13") and not isinstance(variant.source, OwnBinary | Pip):
        raise BadInput(
            f"Our compilers are those of CUDA 12 and 13, not {cuda}. Build it yourself, and give its `path`."
        )
    variant = replace(
        variant,
        version=parsers.optional(entries, "version", parsers.text) or variant.version,
        architectures=architectures,
        cuda=cuda if architectures else None,
        env=tuple({**dict(variant.env), **dict(parse_environment("env", entries.get("env") or {}))}.items()),
        args=(*variant.args, *parse_args("args", entries.get("args") or {})),
        start_timeout=parsers.optional(entries, "start_timeout", parsers.seconds) or variant.start_timeout,
        timeout_is_given=entries.get("start_timeout") is not None or variant.timeout_is_given,
        build_args=(*variant.build_args, *(parsers.optional(entries, "build_args", _build_args) or ())),
        key_flag=parsers.optional(entries, "key_flag", _key_flag) or variant.key_flag,
    )
    if entries.get("build_args") and not variant.can_be_built:
        raise BadInput("`build_args` needs a `source` that is built: {git, ref}, or the {url, sha256} of an archive.")
    engine, own = ENGINES[variant.engine], {key: entries[key] for key in _ENGINES_KEYS if entries.get(key) is not None}
    if foreign := [key for key in own if key not in engine.variant_keys]:
        raise BadInput(f"`{foreign[0]}` means nothing to {engine.title}. Take it out.")
    return engine.with_own_keys(variant, own)


def _key_flag(key: str, value: object) -> str:
    if not (match := re.fullmatch(r"(?:--)?([A-Za-z][\w-]{1,40})", parsers.text(key, value), re.ASCII)):
        raise BadInput(f"`{key}` takes only the name of a flag, as in --api-key-file.")
    if match[1].replace("_", "-") == "api-key":
        raise BadInput(
            f"`{key}` names the flag for a file with the key, as in --api-key-file, and not that for the key."
        )
    return f"--{match[1]}"


def _build_args(key: str, value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        words = [f"{name}={_cmake_value(key, item)}" for name, item in value.items()]
    else:
        words = (
            list(parsers.texts(key, value)) if isinstance(value, list) else split_line(key, parsers.text(key, value))
        )
    options = [re.fullmatch(r"(?:-D *)?([A-Za-z_][\w.:-]*=.*)", word, re.ASCII) for word in words if word != "-D"]
    if not all(options) or not all(map(str.isprintable, words)):
        raise BadInput(f"`{key}` takes CMake's variables, as in [-DGGML_CUDA_FA_ALL_QUANTS=ON].")
    return tuple(f"-D{option[1]}" for option in options if option)


def _cmake_value(key: str, value: object) -> str:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return str(value) if isinstance(value, int) else parsers.text(key, value)


def _source(engine: str, value: object) -> Git | Pip | Url | OwnBinary:
    typed = parsers.mapping("source", value, ("git", "ref", "pip", "url", "sha256", "path"))
    entries = {key: parsers.text(key, item) for key, item in typed.items()}
    if any(item.startswith("-") or "\n" in item for item in entries.values()):
        raise BadInput("A value in `source` starts with a dash or spans lines. Options do not belong there.")
    if any(without_login(item) != item for item in entries.values()):
        raise BadInput("A login in `source` would show in plans and logs. Put it in an address of `llm_mirrors`.")
    if entries.keys() == {"path"}:
        return OwnBinary(parsers.path("path", entries["path"]))
    if entries.keys() == {"git", "ref"}:
        return Git(entries["git"], entries["ref"])
    if entries.keys() == {"url", "sha256"}:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", entries["sha256"]):
            raise BadInput("`sha256` must be 64 hexadecimal digits.")
        return Url(entries["url"], entries["sha256"].lower())
    if entries.keys() == {"pip"} and ENGINES[engine].installs_with_pip:
        return Pip(entries["pip"])
    raise BadInput("`source` must be {git, ref}, {url, sha256}, {path}, or for vLLM {pip}.")


def _cuda(value: object) -> str:
    if not re.fullmatch(r"\d\d\.\d\d?", str(value)):
        raise BadInput(parsers.cannot_be("cuda", value) + ' Write it as in cuda: "12.8".')
    return str(value)


def _architectures(value: object) -> tuple[Capability, ...]:
    words = [str(item).strip().lower() for item in (value if isinstance(value, list) else [value])]
    if words == ["cpu"]:
        return ()
    matches = [re.fullmatch(r"(?:sm_?)?(\d\d?)\.?(\d)", word) for word in words]
    if not words or not all(matches):
        raise BadInput('`architectures` must be compute capabilities, as in ["7.0", "8.6"], or [cpu].')
    return tuple(sorted({(int(match[1]), int(match[2])) for match in matches if match}))
