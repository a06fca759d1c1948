"""vLLM's flags, as far as they matter to the plan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ..._types import parsers
from ..._types.problems import GIB, BadInput
from ..._types.spec import CARD_LIMIT
from ..base.options import EngineOptions, OwnedFlag, names_by_line, parser_name, unless
from .companions import adapters_in, draft_in, with_keys
from .speculation import with_speculation
from .variants import VllmVariant

_cards = partial(parsers.whole_number, most=CARD_LIMIT)
# Or its workers listen on the LAN with no key, and the address filter keeps them from each other.
ON_LOOPBACK = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
_MEDIA_FLAG = "--allowed-media-domains"


def _share(key: str, value: str) -> float:
    if not (share := parsers.number(key, value, most=1)):
        raise BadInput(f"`{key}` cannot be 0. Use a share of the card, such as 0.85.")
    return share


OWNED_FLAGS = {
    "--served-model-name": OwnedFlag("served_names", names_by_line),
    "--max-model-len": OwnedFlag("context", unless(("auto", "-1"), parsers.scaled)),
    "--max-num-seqs": OwnedFlag("concurrency", parsers.concurrency),
    "--dtype": OwnedFlag("dtype", parsers.type_name),
    "--kv-cache-dtype": OwnedFlag("kv_cache_dtype", parsers.type_name),
    "--tool-call-parser": OwnedFlag("tool_parser", parser_name),
    "--reasoning-parser": OwnedFlag("reasoning_parser", parser_name),
    "--host": OwnedFlag("listen", parsers.address),
    "--port": OwnedFlag("port", parsers.port),
    "--tensor-parallel-size": OwnedFlag("tensor_parallel", _cards),
    "--pipeline-parallel-size": OwnedFlag("pipeline_parallel", _cards),
    "--gpu-memory-utilization": OwnedFlag("share", _share, "memory"),
    "--max-num-batched-tokens": OwnedFlag("batched_tokens", parsers.scaled),
}


@dataclass(frozen=True)
class VllmOptions(EngineOptions):
    variant: VllmVariant
    tensor_parallel: int | None = None
    pipeline_parallel: int | None = None
    batched_tokens: int | None = None
    data_parallel: int = 1
    cache_bytes: int = 0
    offloaded: int = 0

    def completed(self) -> Self:
        for flag in self.flags:
            braced = (
                flag.values
                and flag.values[0].startswith("{")
                and flag.name.endswith(("-config", "-overrides", "-kwargs"))
            )
            if braced or flag.name == "--limit-mm-per-prompt":
                self.json(flag.name)
        flags = with_speculation(self.spec, with_keys(self.spec, self.flags))
        speculation, draft = replace(self, flags=flags).json("--speculative-config"), draft_in(flags)
        method = str(speculation.get("method") or self.value("--spec-method") or "")
        tokens = speculation.get(
            "num_speculative_tokens", self.value("--spec-tokens") or int(bool(speculation or method))
        )
        return replace(
            self,
            spec=replace(self.spec, media_domains=self._media_domains()),
            flags=flags,
            adapters=tuple(dict.fromkeys(adapters_in(flags).values())),
            data_parallel=self.parsed("--data-parallel-size", _cards, 1),
            cache_bytes=self.parsed("--kv-cache-memory-bytes", partial(parsers.scaled, most=2**50)),
            offloaded=int(self.parsed("--cpu-offload-gb", parsers.number) * GIB),
            draft_tokens=parsers.whole_number("num_speculative_tokens", tokens, least=0, most=1024),
            uses_draft_head=method.endswith("mtp") and not draft,
            draft_model=draft,
        )

    def _media_domains(self) -> tuple[str, ...]:
        given = [flag.values for flag in self.flags if flag.name == _MEDIA_FLAG]
        if not given:
            return self.spec.media_domains
        if not given[-1]:
            raise BadInput(f"`{_MEDIA_FLAG}` in `args` names no host. Take it out, and use the key `media_domains`.")
        if self.spec.media_domains and set(self.spec.media_domains) != set(given[-1]):
            raise BadInput(f"`{_MEDIA_FLAG}` in `args` clashes with the key `media_domains`. Keep one of them.")
        return given[-1]

    @property
    def is_blind(self) -> bool:
        limits = self.json("--limit-mm-per-prompt").values()
        return self.has("--language-model-only") or (len(limits) > 1 and all(str(n) == "0" for n in limits))

    def takes(self, kind: str) -> bool:
        """An image, a video or a sound."""
        return not self.is_blind and str(self.json("--limit-mm-per-prompt").get(kind)) != "0"

    @property
    def overruled(self) -> list[str]:
        """The variables that would take the workers of a single host off loopback."""
        given = {} if self.spec.has_peers else super().env
        return [name for name, value in given.items() if ON_LOOPBACK.get(name, value) != value]

    @property
    def env(self) -> dict[str, str]:
        return {name: value for name, value in super().env.items() if name not in self.overruled}

    def sizing(self) -> dict[str, Any]:
        return {
            **super().sizing(),
            "tensor_parallel": self.tensor_parallel,
            "pipeline_parallel": self.pipeline_parallel,
        }

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.spec.names, *adapters_in(self.flags))

    @property
    def tls_files(self) -> tuple[str | None, str | None]:
        return self.value("--ssl-certfile"), self.value("--ssl-keyfile")
