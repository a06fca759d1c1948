"""A wish as one engine row reads it. A flag that the plan also sets counts as the user's choice of that key."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from .._engines.spelling import SPELLINGS, Flag
from .._engines.table import Phrases, Row
from .._problems import GIB, BadInput
from . import forms
from .gpus import CARD_LIMIT
from .wish import FORMS, Wish, type_name

ALL_LAYERS = 10**6


@dataclass(frozen=True)
class Request:
    wish: Wish
    row: Row
    flags: tuple[Flag, ...] = ()  # those that pass through
    # vLLM
    tensor_parallel: int | None = None
    pipeline_parallel: int | None = None
    share: float | None = None
    batched_tokens: int | None = None
    data_parallel: int = 1
    cache_bytes: int = 0
    offloaded: int = 0
    # llama.cpp
    total_context: int | None = None
    gpu_layers: int | None = None
    key_type: str | None = None
    value_type: str | None = None
    flash_attention: str | None = None
    tensor_split: tuple[float, ...] | None = None
    micro_batch: int | None = None
    cpu_expert_layers: int = 0
    # Speculative decoding, in either
    draft_tokens: int = 0
    uses_draft_head: bool = False
    draft_model: str | None = None

    def has(self, *names: str) -> bool:
        return any(flag.name.partition(".")[0] in names for flag in self.flags)

    def value(self, name: str) -> str | None:
        return next((flag.values[0] for flag in reversed(self.flags) if flag.name == name and flag.values), None)

    def sizing(self) -> dict[str, Any]:
        """The choices that set the model's size. Flags that pass through only change what it needs of its budget."""
        keys: tuple[str, ...] = ("engine", "variant", "context", "concurrency", "memory", "dtype", "kv_cache_dtype")
        keys += ("hosts",) * self.wish.spans
        flags = (
            "tensor_parallel",
            "pipeline_parallel",
            "share",
            "gpu_layers",
            "key_type",
            "value_type",
            "tensor_split",
        )
        chosen = {**{key: getattr(self.wish, key) for key in keys}, **{name: getattr(self, name) for name in flags}}
        return {name: value for name, value in chosen.items() if value is not None}

    def json(self, name: str) -> dict[str, Any]:
        """A flag's JSON, and its dotted keys."""
        try:
            whole = json.loads(self.value(name) or "{}")
        except ValueError:
            whole = None
        if not isinstance(whole, dict):
            raise BadInput(f"`{name}` in `args` needs a JSON object. In a string, put single quotes around it.")
        dotted = [flag for flag in self.flags if flag.name.startswith(f"{name}.") and flag.values]
        return {**whole, **{flag.name.partition(".")[2]: flag.values[0] for flag in dotted}}


Form = Callable[[str, Any], Any]
_cards = partial(forms.whole_number, most=CARD_LIMIT)


def _unless(words: tuple[str, ...], form: Form) -> Form:
    return lambda key, value: None if value.lower() in words else form(key, value)


def _share(key: str, value: str) -> float:
    if not (share := forms.number(key, value, most=1)):
        raise BadInput(f"`{key}` cannot be 0. Use a share of the card, such as 0.85.")
    return share


def _layers(key: str, value: str) -> int:
    return ALL_LAYERS if value in ("all", "-1", "-2") else forms.whole_number(key, value, least=0)


def _on_off(key: str, value: str) -> str:
    spellings = {"1": "on", "true": "on", "enabled": "on", "0": "off", "false": "off", "disabled": "off"}
    return forms.choice(key, value, ("on", "off", "auto"), spellings)


def _split(key: str, value: str) -> tuple[float, ...]:
    parts = tuple(forms.number(key, part) for part in value.replace("/", ",").split(","))
    if not all(parts):
        raise BadInput(f"`{key}` gives a card nothing. Leave that card out of `gpus`.")
    return parts


def _names(key: str, value: str) -> tuple[str, ...]:
    return forms.texts(key, value.split("\n"))


# By flag: the field of the wish or of the request that it sets.
_OWNED: dict[str, dict[str, tuple[str, Form]]] = {
    "vllm": {
        "--served-model-name": ("served_names", _names),
        "--max-model-len": ("context", _unless(("auto", "-1"), forms.scaled)),
        "--max-num-seqs": ("concurrency", FORMS["concurrency"]),
        "--dtype": ("dtype", type_name),
        "--kv-cache-dtype": ("kv_cache_dtype", type_name),
        "--host": ("listen", forms.address),
        "--port": ("port", FORMS["port"]),
        "--tensor-parallel-size": ("tensor_parallel", _cards),
        "--pipeline-parallel-size": ("pipeline_parallel", _cards),
        "--gpu-memory-utilization": ("share", _share),
        "--max-num-batched-tokens": ("batched_tokens", forms.scaled),
    },
    "llama_cpp": {
        "--alias": ("served_names", lambda key, value: _names(key, value.replace(",", "\n"))),
        "--ctx-size": ("total_context", _unless(("0",), forms.scaled)),
        "--parallel": ("concurrency", _unless(("-1",), FORMS["concurrency"])),
        "--host": ("listen", forms.address),
        "--port": ("port", FORMS["port"]),
        "--n-gpu-layers": ("gpu_layers", _unless(("auto",), _layers)),
        "--cache-type-k": ("key_type", type_name),
        "--cache-type-v": ("value_type", type_name),
        "--flash-attn": ("flash_attention", _on_off),
        "--tensor-split": ("tensor_split", _split),
        "--ubatch-size": ("micro_batch", forms.whole_number),
    },
}
_SAID_OTHERWISE = {
    **dict.fromkeys(("--model", "--model-url", "--hf-repo", "--hf-file", "--docker-repo", "--models-dir"), "model"),
    **dict.fromkeys(("--device", "--device-ids"), "gpus"),
    "--revision": "revision",
    "--uds": "listen",
}
_WISH_FIELDS = {field.name for field in fields(Wish)}


def read_request(wish: Wish, row: Row) -> Request:
    spelling = SPELLINGS[row.engine]
    own = spelling.read(wish.args)
    subjects = {spelling.subject(flag.name) for flag in own}
    # The last word wins among a row's own flags: it may be based on another.
    defaults = {spelling.subject(flag.name): flag for flag in spelling.read(row.args)}
    chosen: dict[str, Any] = {}
    passed = []
    for flag in [*own, *(flag for subject, flag in defaults.items() if subject not in subjects)]:
        if flag.name in _SAID_OTHERWISE:
            raise BadInput(f"`{flag.name}` in `args` is the plan's to set. Use the key `{_SAID_OTHERWISE[flag.name]}`.")
        if flag.name not in _OWNED[row.engine]:
            passed += [] if flag in passed else [flag]
            continue
        field, form = _OWNED[row.engine][flag.name]
        if not flag.values or (len(flag.values) > 1 and field != "served_names"):
            raise BadInput(f"`{flag.name}` in `args` takes one value, and has {len(flag.values)}.")
        value = form(flag.name, "\n".join(flag.values))
        if flag in own:
            _check_agrees(wish, flag.name, field, value)
        if chosen.setdefault(field, value) != value:
            raise BadInput(f"`{flag.name}` is in `args` twice, with two values. Keep one.")
    keys = {field: chosen.pop(field) for field in _WISH_FIELDS & set(chosen)}
    wish = replace(wish, **{field: value for field, value in keys.items() if getattr(wish, field) is None})
    request = Request(wish, row, _respelled(passed, row), **chosen)
    return _read_vllm(request) if row.engine == "vllm" else _read_llama_cpp(request)


def _respelled(flags: list[Flag], row: Row) -> tuple[Flag, ...]:
    def parsed(phrases: Phrases) -> list[Flag]:
        return [Flag(name, tuple(values)) for name, *values in map(str.split, phrases)]

    for foreign, native in row.respelled.items():
        if set(old := parsed(foreign)) <= set(flags):
            flags = [*(flag for flag in flags if flag not in old), *parsed(native)]
    return tuple(flags)


def _check_agrees(wish: Wish, flag: str, field: str, value: object) -> None:
    key = {"key_type": "kv_cache_dtype", "value_type": "kv_cache_dtype", "share": "memory"}.get(field, field)
    if value is not None and getattr(wish, key, None) not in (None, value):
        raise BadInput(f"`{flag}` in `args` clashes with the key `{key}`. Keep one of them.")


def _number(request: Request, name: str, form: Form, default: Any = 0) -> Any:
    return default if (value := request.value(name)) is None else form(name, value)


def _read_vllm(request: Request) -> Request:
    speculation = request.json("--speculative-config")
    for flag in request.flags:
        braced = (
            flag.values and flag.values[0].startswith("{") and flag.name.endswith(("-config", "-overrides", "-kwargs"))
        )
        if braced or flag.name == "--limit-mm-per-prompt":
            request.json(flag.name)
    tokens = speculation.get("num_speculative_tokens", 1) if speculation else 0
    method, draft = str(speculation.get("method", "")), speculation.get("model")
    return replace(
        request,
        data_parallel=_number(request, "--data-parallel-size", _cards, 1),
        cache_bytes=_number(request, "--kv-cache-memory-bytes", partial(forms.scaled, most=2**50)),
        offloaded=int(_number(request, "--cpu-offload-gb", forms.number) * GIB),
        draft_tokens=forms.whole_number("num_speculative_tokens", tokens, least=0, most=1024),
        uses_draft_head=method.endswith("mtp") and not draft,
        draft_model=draft if isinstance(draft, str) and "ngram" not in draft else None,
    )


def _read_llama_cpp(request: Request) -> Request:
    wish = request.wish
    if request.total_context:
        context = request.total_context // (1 if request.has("--kv-unified") else wish.concurrency or 1)
        if not context or wish.context not in (None, context):
            raise BadInput("`--ctx-size` in `args`, the total of all slots, clashes with `context` or `concurrency`.")
        wish = replace(wish, context=context)
    if any("," in name for name in wish.served_names or ()):
        raise BadInput("A name in `served_names` has a comma, where llama.cpp would split it. Take it out.")
    count = partial(forms.whole_number, least=0)
    head = "draft-mtp" in (request.value("--spec-type") or "")
    draft = request.value("--model-draft")
    return replace(
        request,
        wish=wish,
        key_type=request.key_type or wish.kv_cache_dtype,
        value_type=request.value_type or wish.kv_cache_dtype,
        cpu_expert_layers=ALL_LAYERS if request.has("--cpu-moe") else _number(request, "--n-cpu-moe", count),
        draft_tokens=_number(request, "--spec-draft-n-max", count, 3) if head or draft else 0,
        uses_draft_head=head and not draft,
        draft_model=draft,
    )
