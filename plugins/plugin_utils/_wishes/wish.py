"""One entry of `llm_models`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...module_utils._paths import NO_P2P_VARIABLE, unit_name
from .._problems import CHECKS, BadInput, Problem, did_you_mean, error, listed
from . import forms
from .args import TypedFlag, parse_args
from .environment import parse_environment
from .gpus import CARD_LIMIT, CardChoice, parse_choice

MODEL_LIMIT = 256
ENGINES = {"vllm": "vLLM", "llama_cpp": "llama.cpp"}
_HUB_ID = re.compile(r"(?:https://huggingface\.co/|hf\.co/)?(\w[\w.-]*(?:/\w[\w.-]*)?)/?(?::([\w.-]+))?", re.ASCII)
_TYPE_SPELLINGS = {"half": "float16", "fp16": "float16", "f16": "float16", "bf16": "bfloat16"}
_TYPE_SPELLINGS |= dict.fromkeys(("float", "fp32", "f32"), "float32")
_KEY_SPELLINGS = {"max_model_len": "context", "max-model-len": "context"}
_MEANT = {
    "gpu": "gpus", "cards": "gpus", "device": "gpus", "host": "listen", "path": "model", "ctx": "context",
    "ctx_size": "context", "environment": "env", "extra_args": "args", "max_num_seqs": "concurrency",
    "alias": "served_names", "api_key": "llm_api_key", "hf_token": "llm_hf_token", "token": "llm_hf_token",
}  # fmt: skip


@dataclass(frozen=True)
class HubId:
    repo: str
    quantization: str | None

    def __str__(self) -> str:
        return f"{self.repo}:{self.quantization}" if self.quantization else self.repo


@dataclass(frozen=True)
class Verify:
    prompt: str | None = None
    expect: str | None = None


@dataclass(frozen=True)
class Wish:
    """None leaves a choice to the plan."""

    name: str
    model: str | HubId  # text is a path on the host
    served_names: tuple[str, ...] | None = None
    revision: str = "main"
    engine: str | None = None
    variant: str | None = None
    gpus: CardChoice = CardChoice()
    gpu_count: int | None = None
    context: int | None = None
    concurrency: int | None = None
    memory: int | None = None
    dtype: str | None = None
    kv_cache_dtype: str | None = None
    p2p: bool | None = None
    listen: str | None = None
    port: int | None = None
    args: tuple[TypedFlag, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    verify: Verify = Verify()
    start_timeout: int | None = None
    hang_timeout: int = 600
    hosts: tuple[str, ...] = ()
    state: str = "started"
    ignore: frozenset[str] = frozenset()

    @property
    def spans(self) -> bool:
        return len(self.hosts) > 1

    @property
    def unit(self) -> str:
        return unit_name(self.name)


def engine_name(key: str, value: object) -> str:
    spellings = dict.fromkeys(("llama.cpp", "llama-cpp", "llamacpp", "llama cpp", "llama-server"), "llama_cpp")
    return forms.choice(key, value, ENGINES, spellings)


def type_name(key: str, value: object) -> str | None:
    word = forms.text(key, value).lower()
    return None if word == "auto" else _TYPE_SPELLINGS.get(word, word)


def _name(key: str, value: object) -> str:
    name = forms.text(key, value)
    if not re.fullmatch(r"[A-Za-z0-9._/-]{1,100}", name):
        raise BadInput(
            f"`name` cannot be {name[:110]!r}: a unit's name takes up to 100 letters, digits and `._-/`. "
            "Shorten it, and put what clients ask for in `served_names`."
        )
    return name


def _model(key: str, value: object) -> str | HubId:
    written = forms.text(key, value)
    match = _HUB_ID.fullmatch(written)
    if written.startswith(("/", "~", ".", "$")) or (match and match[1].lower().endswith(".gguf")):
        return forms.path(key, written)
    if not match or "--" in match[1] or ".." in match[1]:
        raise BadInput(f"`model` cannot be `{written}`. Use a whole path on the host, org/repo, or org/repo:Q4_K_M.")
    return HubId(match[1], match[2] and match[2].upper())


def _verify(key: str, value: object) -> Verify:
    entries = forms.mapping(key, value, ("prompt", "expect"))
    as_text = {name: str(item) if type(item) is int else item for name, item in entries.items()}
    return Verify(**{name: forms.text(name, item) for name, item in as_text.items()})


def _ignore(key: str, value: object) -> frozenset[str]:
    words = [word for item in forms.texts(key, value) for word in item.split(",")]
    if "input" in words:
        raise BadInput("`ignore` cannot take `input`: a mistake in the inventory has to be mended.")
    return frozenset(forms.choice(key, word, CHECKS[1:]) for word in words)


def _or_auto(form: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda key, value: None if str(value).strip().lower() == "auto" else form(key, value)


FORMS: dict[str, Callable[[str, Any], Any]] = {
    "name": _name,
    "served_names": lambda key, value: forms.texts(key, value) or None,
    "model": _model,
    "revision": forms.text,
    "engine": _or_auto(engine_name),
    "variant": _or_auto(forms.text),
    "gpus": parse_choice,
    "gpu_count": _or_auto(partial(forms.whole_number, most=CARD_LIMIT)),
    "context": _or_auto(forms.scaled),
    "concurrency": _or_auto(partial(forms.whole_number, most=65536)),
    "memory": _or_auto(forms.size),
    "dtype": type_name,
    "kv_cache_dtype": type_name,
    "p2p": _or_auto(forms.boolean),
    "listen": forms.address,
    "port": _or_auto(partial(forms.whole_number, most=65535)),
    "args": lambda key, value: () if value is None else parse_args(key, value),
    "env": lambda key, value: () if value is None else parse_environment(key, value),
    "verify": _verify,
    "start_timeout": forms.seconds,
    "hang_timeout": lambda key, value: 0 if forms.truth(value) is False else forms.seconds(key, value, least=0),
    "hosts": forms.texts,
    "state": partial(forms.choice, options=("started", "stopped", "absent")),
    "ignore": _ignore,
}


def parse_wishes(value: object) -> tuple[list[Wish], list[Problem]]:
    """The entries that are sound, in the order of their names, and all that is wrong with the others."""
    if not isinstance(value, list):
        fix = "Write `llm_models: []` to remove all models." if value is None else "Start each model with `- name:`."
        return [], [error(None, "input", f"`llm_models` must be a list, but is {forms.kind_of(value)}. {fix}")]
    if len(value) > MODEL_LIMIT:
        return [], [error(None, "input", f"`llm_models` has {len(value)} models. The limit is {MODEL_LIMIT} a host.")]
    wishes, problems = [], []
    for position, entry in enumerate(value, 1):
        fields, mistakes = _read_entry(entry)
        name = fields.get("name")
        problems += [error(name, "input", text if name else f"Model {position}: {text}") for text in mistakes]
        wishes += [] if mistakes else [Wish(**fields)]
    for unit, count in Counter(wish.unit for wish in wishes).items():
        if count > 1:
            names = [wish.name for wish in wishes if wish.unit == unit]
            message = f"The names {listed(names)} make the same unit, {unit}. Rename one; `served_names` may be equal."
            problems.append(error(names[0], "input", message))
            wishes = [wish for wish in wishes if wish.unit != unit]
    return sorted(wishes, key=lambda wish: wish.name), problems


def _read_entry(entry: object) -> tuple[dict[str, Any], list[str]]:
    if not isinstance(entry, Mapping):
        return {}, [f"It must be a mapping with `name` and `model`, but is {forms.kind_of(entry)}."]
    fields: dict[str, Any] = {}
    mistakes, meant = [], ""
    for typed, value in entry.items():
        key = _KEY_SPELLINGS.get(typed, str(typed).replace("-", "_"))
        try:
            if key not in FORMS:
                hint = f" Did you mean `{_MEANT[key]}`?" if key in _MEANT else did_you_mean(key.lower(), FORMS)
                meant += hint
                raise BadInput(f"`{typed}` is not a key.{hint or ' Flags of the engine go under `args`.'}")
            found = FORMS[key](key, value)
            if fields.setdefault(key, found) != found:
                raise BadInput(f"`{typed}` and `{key}` are the same key, with two values. Keep one.")
        except BadInput as mistake:
            mistakes.append(mistake.message)
    if fields.get("state") == "absent":
        fields.setdefault("model", "/")
    missing = [key for key in ("name", "model") if key not in {*entry, *fields} and f"`{key}`" not in meant]
    mistakes += [f"`{key}` is missing. Every model needs `name` and `model`." for key in missing]
    return fields, mistakes or _contradictions(Wish(**fields))


def _contradictions(wish: Wish) -> list[str]:
    named = len(wish.gpus.selectors)
    cases = {
        f"`{NO_P2P_VARIABLE}` in `env` contradicts `p2p`. Keep one of them.": (
            wish.p2p is not None and dict(wish.env).get(NO_P2P_VARIABLE) == str(int(wish.p2p))
        ),
        f"`gpus` lists {named} cards and `gpu_count` is {wish.gpu_count}. Take `gpu_count` out.": (
            wish.gpus.kind == "exactly" and wish.gpu_count not in (None, named)
        ),
        "`gpu_count` has no meaning with `gpus: cpu`. Take one out.": wish.gpus.kind == "cpu" and wish.gpu_count,
        "`revision` is for hub models, and `model` is a path. Take it out.": (
            isinstance(wish.model, str) and wish.revision != "main"
        ),
    }
    return [message for message, applies in cases.items() if applies and wish.state != "absent"]
