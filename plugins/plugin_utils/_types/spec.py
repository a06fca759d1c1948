"""One entry of `llm_models`: what the user wants of a model."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from ...module_utils._contract.paths import unit_name
from .flags import TypedFlag

CARD_LIMIT = 64
DEFAULT_ADDRESS = "127.0.0.1"
AUTO = "AUTO"  # in place of a quantization
_HUB_ID = re.compile(r"(?:https://huggingface\.co/|hf\.co/)?(\w[\w.-]*(?:/\w[\w.-]*)?)/?(?::([\w.-]+))?", re.ASCII)

Task = Literal["chat", "completion", "embedding", "rerank", "classify", "transcription"]


@dataclass(frozen=True)
class Selector:
    kind: Literal["index", "uuid", "pci_address", "name"]
    value: str


@dataclass(frozen=True)
class CardChoice:
    kind: Literal["any", "cpu", "exactly", "among"] = "any"
    selectors: tuple[Selector, ...] = ()


def name_matches(part: str, name: str) -> bool:
    """Whatever the case and the separators, but never in the middle of a number: A10 is not A100."""

    def occurs(text: str) -> bool:
        pieces = re.findall(r"[a-z]+|[0-9]+", text.lower())
        if not pieces:
            return False
        before = "(?<![0-9])" if pieces[0].isdigit() else "(?<![a-z])" if len(pieces[0]) == 1 else ""
        after = "(?![0-9])" if pieces[-1].isdigit() else ""
        return bool(re.search(before + r"[\s_-]*".join(pieces) + after, name.lower()))

    return occurs(part) or all(map(occurs, re.split(r"[\s_-]+(?!gb)", part.lower())))


@dataclass(frozen=True)
class HubId:
    repo: str
    quantization: str | None

    def __str__(self) -> str:
        return f"{self.repo}:{self.quantization}" if self.quantization else self.repo


def hub_id(text: str) -> HubId | None:
    match = _HUB_ID.fullmatch(text)
    if not match or "--" in match[1] or ".." in match[1] or match[1].lower().endswith(".gguf"):
        return None
    return HubId(match[1], match[2] and match[2].upper())


@dataclass(frozen=True)
class Verify:
    prompt: str | None = None
    expect: str | None = None


@dataclass(frozen=True)
class ModelSpec:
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
    systemd: tuple[tuple[str, str], ...] = ()
    task: Task | None = None
    adapters: tuple[tuple[str, str], ...] = ()  # names, each with a path or a hub id
    draft: str | None = None
    idle_timeout: int = 900
    drain_timeout: int = 120
    media_domains: tuple[str, ...] = ()
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    speculation: str | None = None
    # These are not keys.
    default_listen: str = DEFAULT_ADDRESS
    is_of_the_lab: bool = False
    chosen: str | None = None  # why `model` names this quantization in place of `auto`

    @property
    def is_auto(self) -> bool:
        return isinstance(self.model, HubId) and self.model.quantization == AUTO

    @property
    def serves(self) -> bool:
        return self.state in ("started", "on_demand")

    @property
    def on_demand(self) -> bool:
        return self.state == "on_demand"

    @property
    def spans(self) -> bool:
        return len(self.hosts) > 1

    @property
    def has_peers(self) -> bool:
        """Whether its engine talks to other hosts: its nodes, or those that the user admits."""
        return self.spans or any(name == "IPAddressAllow" and value for name, value in self.systemd)

    @property
    def names(self) -> tuple[str, ...]:
        """What clients ask for."""
        return self.served_names or (self.name,)

    @property
    def unit(self) -> str:
        return unit_name(self.name)


def folder_name(model: str) -> str:
    return model.replace("/", "--").replace(":", "@")
