"""The keys of a model. Each is declared here and nowhere else; `make reference` writes the rest."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from typing import get_args

from .._engines import ENGINES
from .._engines.base.options import parser_name
from .._types import parsers
from .._types.problems import CHECKS, BadInput
from .._types.secrecy import shown
from .._types.spec import AUTO, CARD_LIMIT, DEFAULT_ADDRESS, HubId, ModelSpec, Task, Verify, hub_id
from .args import parse_args
from .declaration import Declared
from .environment import parse_environment
from .gpus import parse_choice
from .media_domains import parse_media_domains
from .service_settings import parse_service_settings

_ADAPTER_LIMIT = 64
_SPECULATIONS = ("none", "mtp", "ngram")
_TASK_SPELLINGS = {
    **dict.fromkeys(("embed", "embeddings"), "embedding"),
    **dict.fromkeys(("reranking", "reranker", "score"), "rerank"),
    "completions": "completion", "classification": "classify", "transcribe": "transcription",
}  # fmt: skip
_STATES = ("started", "on_demand", "stopped", "absent")
_STATE_SPELLINGS = dict.fromkeys(("on-demand", "on demand", "ondemand"), "on_demand")
REQUIRED_KEYS = ("name", "model")


def engine_name(key: str, value: object) -> str:
    spellings = {spelling: engine.name for engine in ENGINES.values() for spelling in engine.spellings}
    return parsers.choice(key, value, ENGINES, spellings)


def _name(key: str, value: object) -> str:
    name = parsers.text(key, value)
    if not re.fullmatch(r"[A-Za-z0-9._/-]{1,100}", name):
        raise BadInput(
            "`name` is that of a unit too, so it takes up to 100 letters, digits and `._-/`. "
            "Shorten it, and put what clients ask for in `served_names`."
        )
    return name


def _model(key: str, value: object) -> str | HubId:
    written = parsers.text(key, value)
    if found := hub_id(written):
        return found
    if written.startswith(("/", "~", ".", "$")) or written.lower().endswith(".gguf"):
        return parsers.path(key, written)
    raise BadInput(f"{parsers.cannot_be(key, value)} Use a whole path on the host, org/repo, or org/repo:Q4_K_M.")


def _companion(key: str, value: object) -> str:
    if isinstance(found := _model(key, value), HubId) and found.quantization == AUTO:
        raise BadInput(f"`:auto` is only for `model`. Name a quantization in `{key}`, as in {found.repo}:Q8_0.")
    return str(found)


def _adapters(key: str, value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping | None):
        raise BadInput(f"`{key}` must be a mapping, as in {{pirate: org/repo}}, but is {parsers.kind_of(value)}.")
    if len(value or ()) > _ADAPTER_LIMIT:
        raise BadInput(f"`{key}` has more than the limit of {_ADAPTER_LIMIT}.")
    names = {parsers.text(key, str(name)): source for name, source in (value or {}).items()}
    if not all(re.fullmatch(r"\w[\w.:/@+-]{0,99}", name, re.ASCII) for name in names):
        raise BadInput(f"A name in `{key}` takes up to 100 letters, digits and `._-/:@+`. Rename the adapter.")
    return tuple((name, _companion(f"{key}.{shown(name)}", source)) for name, source in sorted(names.items()))


def _pattern(key: str, value: object) -> str:
    if not value:  # YAML reads a bare !desktop as a tag
        raise BadInput(f"`{key}` is empty. Name hosts or groups, in quotes if the pattern starts with `!`.")
    return ",".join(parsers.text(key, item) for item in (value if isinstance(value, list) else [value]))


def _verify(key: str, value: object) -> Verify:
    entries = parsers.mapping(key, value, ("prompt", "expect"))
    as_text = {name: str(item) if type(item) is int else item for name, item in entries.items()}
    return Verify(**{name: parsers.text(name, item) for name, item in as_text.items()})


def _timeout(key: str, value: object) -> int:
    return 0 if parsers.truth(value) is False else parsers.seconds(key, value, least=0)


def _ignore(key: str, value: object) -> frozenset[str]:
    words = [word for item in parsers.texts(key, value) for word in item.split(",")]
    if "input" in words:
        raise BadInput("`ignore` cannot take `input`: a mistake in the inventory has to be mended.")
    return frozenset(parsers.choice(key, word, CHECKS[1:]) for word in words)


def _speculation(key: str, value: object) -> str:
    if value is not None and parsers.truth(value) is not None:
        if parsers.truth(value):
            raise BadInput(f"`{key}` needs a kind. Use `auto`, `mtp` or `ngram`.")
        return "none"
    return parsers.choice(key, value, _SPECULATIONS, {"n-gram": "ngram", "draft-mtp": "mtp"})


KEYS_OF_A_MODEL = {
    "name": Declared(
        _name, "Unique on the host. Letters, digits and `._-/`. The unit is `llm-NAME.service`, with `--` for `/`."
    ),
    "served_names": Declared(
        lambda key, value: parsers.texts(key, value) or None,
        "What clients ask for, by default `name`. Several models may share a name.",
        "list",
    ),
    "model": Declared(
        _model,
        "A file or folder on the host (a hub cache's too), `org/repo`, or `org/repo:Q4_K_M` for one GGUF. "
        "`org/repo:auto` takes the most exact GGUF that fits.",
    ),
    "revision": Declared(parsers.text, "A branch, tag or commit on the hub.", default=ModelSpec.revision),
    "task": Declared(
        parsers.or_auto(partial(parsers.choice, options=get_args(Task), spellings=_TASK_SPELLINGS)),
        "What the model is for. The plan adds the flags that this takes. By default the model and its flags decide.",
        choices=get_args(Task),
    ),
    "adapters": Declared(
        _adapters, "LoRA adapters. It maps each name that clients ask for to a path or a hub id.", "dict"
    ),
    "draft": Declared(
        lambda key, value: None if value is None else _companion(key, value),
        "The path or hub id of a draft model, for speculative decoding.",
    ),
    "speculation": Declared(
        parsers.or_auto(_speculation),
        "Speculative decoding with the model's own head, or from earlier text. `auto` uses the head only where that "
        "is known to be faster.",
        "raw",
        default="auto",
    ),
    "tool_parser": Declared(
        parser_name,
        "`auto`, `none`, or vLLM's name for a parser of tool calls. By default the chat template decides.",
        "raw",
        default="auto",
    ),
    "reasoning_parser": Declared(
        parser_name,
        "`auto`, `none`, or the engine's name for a parser of thoughts. With `none`, they stay in the answer.",
        "raw",
        default="auto",
    ),
    "engine": Declared(
        parsers.or_auto(engine_name),
        "By default llama.cpp for GGUF, the CPU and Pascal, and else vLLM. For llama.cpp, safetensors are converted"
        " once, with a projector if the model reads images.",
        choices=tuple(ENGINES),
    ),
    "variant": Declared(
        parsers.or_auto(parsers.text),
        "One release of the engine. By default the cards, the driver and the model decide.",
    ),
    "gpus": Declared(
        parse_choice,
        "Indices as nvidia-smi shows them, UUIDs or PCI addresses mean exactly these. Part of a name means some of "
        "those. Or `cpu`. By default any, and the CPU on a host without cards.",
        "raw",
    ),
    "gpu_count": Declared(
        parsers.or_auto(partial(parsers.whole_number, most=CARD_LIMIT)),
        "How many cards to choose, by default the fewest that fit, "
        "and idle ones that a chat model needs for 65536 tokens.",
        "int",
    ),
    "context": Declared(
        parsers.or_auto(parsers.scaled), "Tokens for one request, by default the longest that fits.", "raw"
    ),
    "concurrency": Declared(
        parsers.concurrency,
        "Requests at once. By default 16 in vLLM, and up to 4 in llama.cpp, where each takes a whole context's memory.",
        "int",
    ),
    "memory": Declared(
        parsers.or_auto(parsers.size), "The budget on each card, as in `20GiB`. By default a fair share."
    ),
    "dtype": Declared(
        parsers.type_name,
        "vLLM's type, by default a safe one. For a conversion, the GGUF's, as `f16`, `bf16`, `f32` or `q8_0`.",
    ),
    "kv_cache_dtype": Declared(parsers.type_name, "As the engine spells it, such as `fp8` or `q8_0`."),
    "p2p": Declared(
        parsers.or_auto(parsers.boolean),
        "Peer-to-peer transfers, `true` or `false`. With `auto` they are off where the driver reports none, or once"
        " a start has hung.",
        "raw",
        default="auto",
    ),
    "listen": Declared(
        parsers.address,
        "An IP address. Beyond loopback it needs a key. With a gateway, the lab's models listen on 0.0.0.0.",
        default=DEFAULT_ADDRESS,
    ),
    "port": Declared(parsers.port, "From 1024 on. By default a free one from 8000.", "int"),
    "media_domains": Declared(
        parse_media_domains,
        "The hosts from which the engine may fetch a picture or a sound by its URL, by default none. "
        "`data:` URLs always work.",
        "list",
    ),
    "args": Declared(
        lambda key, value: () if value is None else parse_args(key, value),
        "The engine's own flags, as a mapping, a list or one string.",
        "raw",
    ),
    "env": Declared(
        lambda key, value: () if value is None else parse_environment(key, value),
        'More environment. Write `"1"` rather than `true`.',
        "dict",
    ),
    "verify": Declared(
        _verify, "With `{prompt, expect}`, the first answer must hold `expect`, in any letter case.", "dict"
    ),
    "start_timeout": Declared(
        parsers.seconds,
        "Seconds to load and answer. By default 300 in llama.cpp, 900 in vLLM and 1800 in the fork, with a minute "
        "more for each 3000 MiB. A mixture of experts in vLLM gets 3600 from compute capability 9.0 on.",
        "int",
    ),
    "hang_timeout": Declared(
        _timeout,
        "Seconds with no answer and no progress until it is restarted. 0 turns that off.",
        "int",
        default=ModelSpec.hang_timeout,
    ),
    "systemd": Declared(
        parse_service_settings,
        "Further `[Service]` settings of its unit, as in `{MemoryMax: 64G}`. They act like a drop-in.",
        "dict",
    ),
    "hosts": Declared(parsers.texts, "The hosts that it spans. The first one answers.", "list"),
    "state": Declared(
        partial(parsers.choice, options=_STATES, spellings=_STATE_SPELLINGS),
        "An on-demand model listens, and is loaded by a request. A stopped model is installed where it can be, and "
        "holds no memory.",
        choices=_STATES,
        default=ModelSpec.state,
    ),
    "idle_timeout": Declared(
        _timeout,
        "Seconds with no request until an on-demand model unloads. With 0, it leaves only when its room is needed.",
        "int",
        default=ModelSpec.idle_timeout,
    ),
    "drain_timeout": Declared(
        _timeout,
        "Seconds for which a stop or a restart waits for running requests.",
        "int",
        default=ModelSpec.drain_timeout,
    ),
    "ignore": Declared(_ignore, "Checks whose errors become warnings for this model.", "list"),
}

KEYS_OF_THE_LAB = {
    "replicas": Declared(parsers.whole_number, "How many hosts run it.", "int", default=1),
    "among": Declared(
        _pattern, "A pattern of the hosts that may run it, as in `'!desktop'`. By default all that see the list."
    ),
}
