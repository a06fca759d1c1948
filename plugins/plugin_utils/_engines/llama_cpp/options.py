"""llama.cpp's flags, as far as they matter to the plan."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from ..._types import parsers
from ..._types.flags import Flag
from ..._types.problems import BadInput
from ..base.options import EngineOptions, OwnedFlag, names_by_line, parser_name, unless
from .companions import adapters_in, draft_in, with_keys
from .overrides import Override, overrides_in
from .speculation import HEAD_TOKENS, with_speculation
from .variants import LlamaCppVariant

ALL_LAYERS = 10**6
_DRAFT_FLAGS = {
    "--spec-draft-override-tensor": "--override-tensor",
    "--spec-draft-cpu-moe": "--cpu-moe",
    "--spec-draft-n-cpu-moe": "--n-cpu-moe",
}


def _layers(key: str, value: str) -> int:
    return ALL_LAYERS if value in ("all", "-1", "-2") else parsers.whole_number(key, value, least=0)


def _on_off(key: str, value: str) -> str:
    spellings = {"1": "on", "true": "on", "enabled": "on", "0": "off", "false": "off", "disabled": "off"}
    return parsers.choice(key, value, ("on", "off", "auto"), spellings)


def _split(key: str, value: str) -> tuple[float, ...]:
    parts = tuple(parsers.number(key, part) for part in value.replace("/", ",").split(","))
    if not all(parts):
        raise BadInput(f"`{key}` gives a card nothing. Leave that card out of `gpus`.")
    return parts


OWNED_FLAGS = {
    "--alias": OwnedFlag("served_names", lambda key, value: names_by_line(key, value.replace(",", "\n"))),
    "--ctx-size": OwnedFlag("total_context", unless(("0",), parsers.scaled)),
    "--parallel": OwnedFlag("concurrency", unless(("-1",), parsers.concurrency)),
    "--reasoning-format": OwnedFlag("reasoning_parser", parser_name),
    "--host": OwnedFlag("listen", parsers.address),
    "--port": OwnedFlag("port", parsers.port),
    "--n-gpu-layers": OwnedFlag("gpu_layers", unless(("auto",), _layers)),
    "--cache-type-k": OwnedFlag("key_type", parsers.type_name, "kv_cache_dtype"),
    "--cache-type-v": OwnedFlag("value_type", parsers.type_name, "kv_cache_dtype"),
    "--flash-attn": OwnedFlag("flash_attention", _on_off),
    "--tensor-split": OwnedFlag("tensor_split", _split),
    "--ubatch-size": OwnedFlag("micro_batch", parsers.whole_number),
}


@dataclass(frozen=True)
class LlamaCppOptions(EngineOptions):
    variant: LlamaCppVariant
    total_context: int | None = None
    gpu_layers: int | None = None
    key_type: str | None = None
    value_type: str | None = None
    flash_attention: str | None = None
    tensor_split: tuple[float, ...] | None = None
    micro_batch: int | None = None
    prompt_cache: int | None = None  # the user's limit in MiB, where -1 is none
    overrides: tuple[Override, ...] = ()

    def completed(self) -> Self:
        spec = self.spec
        if self.total_context:
            context = self.total_context // (1 if self.has("--kv-unified") else spec.concurrency or 1)
            if not context or spec.context not in (None, context):
                raise BadInput(
                    "`--ctx-size` in `args`, the total of all slots, clashes with `context` or `concurrency`."
                )
            spec = replace(spec, context=context)
        if any("," in name for name in spec.served_names or ()):
            raise BadInput("A name in `served_names` has a comma, where llama.cpp would split it. Take it out.")
        count = partial(parsers.whole_number, least=0)
        flags = with_speculation(spec, with_keys(spec, self.flags))
        draft = draft_in(flags)
        head = any("draft-mtp" in "".join(flag.values) for flag in flags if flag.name == "--spec-type")
        return replace(
            self,
            spec=spec,
            variant=replace(self.variant, tls=True) if self.uses_tls else self.variant,
            prompt_cache=self.parsed("--cache-ram", partial(parsers.whole_number, least=-1), None),
            key_type=self.key_type or spec.kv_cache_dtype,
            value_type=self.value_type or spec.kv_cache_dtype,
            flags=flags,
            overrides=overrides_in(flags),
            adapters=tuple(adapters_in(flags)),
            draft_tokens=self.parsed("--spec-draft-n-max", count, HEAD_TOKENS) if head or draft else 0,
            uses_draft_head=head and not draft,
            draft_model=draft,
        )

    def for_draft(self) -> Self:
        """The draft is a second model on the first card, with flags of its own."""
        shared = [flag for flag in self.flags if flag.name in ("--swa-full", "--kv-unified", "--no-kv-offload")]
        own = [Flag(_DRAFT_FLAGS[flag.name], flag.values) for flag in self.flags if flag.name in _DRAFT_FLAGS]
        layers = self.parsed("--spec-draft-ngl", unless(("auto",), _layers), None)
        return type(self)(
            replace(self.spec, memory=None),
            self.variant,
            tuple(shared),
            total_context=self.total_context,
            gpu_layers=0 if self.value("--spec-draft-device") == "none" else layers,
            key_type=self.parsed("--spec-draft-type-k", parsers.type_name, "float16"),
            value_type=self.parsed("--spec-draft-type-v", parsers.type_name, "float16"),
            micro_batch=self.micro_batch,
            overrides=tuple(override._replace(card=override.card and 0) for override in overrides_in(own)),
        )

    @property
    def fits_itself(self) -> bool:
        """llama.cpp gives that up once a flag says where any layer goes."""
        is_free = self.gpu_layers is None and not self.tensor_split and not self.overrides
        return is_free and (self.value("--fit") or "off").lower() in ("on", "1", "true", "enabled")

    @property
    def names(self) -> tuple[str, ...]:
        """An adapter changes every answer, so the model no longer answers to its own name."""
        return (*(self.spec.served_names or ()), *dict(self.spec.adapters)) or self.spec.names

    def sizing(self) -> dict[str, Any]:
        return {
            **super().sizing(),
            "gpu_layers": self.gpu_layers,
            "key_type": self.key_type,
            "value_type": self.value_type,
            "tensor_split": self.tensor_split,
        }

    @property
    def tls_files(self) -> tuple[str | None, str | None]:
        return self.value("--ssl-cert-file"), self.value("--ssl-key-file")

    @property
    def path_prefix(self) -> str:
        return self.value("--api-prefix") or ""

    @property
    def writes_to(self) -> str | None:
        return self.value("--slot-save-path")
