"""What vLLM asks of adapters and drafts."""

from __future__ import annotations

from ..._model.model import Model
from ..._model.shape import Numbers, section
from ..._model.text_config import text_config
from ..._types import parsers
from ..._types.flags import Flag
from ..._types.problems import Findings
from ..base.companions import Companions
from .options import VllmOptions
from .support import traits_of

_RANKS = (16, 32, 64, 128, 256, 320, 512)  # from its default on


def with_adapter_flags(options: VllmOptions, model: Model, companions: Companions, findings: Findings) -> VllmOptions:
    traits = traits_of(options.variant, model)
    if (options.adapters or options.has("--enable-lora")) and traits and "lora" not in traits:
        findings.refuse("engine", f"vLLM takes no LoRA adapters for {model.architectures[0]}. Merge them into it.")
    for source, adapter in companions.adapters.items():
        if adapter.format == "gguf":
            findings.refuse("weights", f"vLLM does not read {source}, a GGUF. Name the adapter's PEFT folder.")
        elif not _is_plain(adapter):
            findings.refuse("weights", f"vLLM loads only plain LoRA, and {source} is not. Merge it into the model.")
    rank = max(map(_rank, companions.adapters.values()), default=0)
    allowed = options.parsed("--max-lora-rank", parsers.whole_number, _RANKS[-1])
    if rank > allowed:
        fix = "Take `max-lora-rank` out of `args`" if rank <= _RANKS[-1] else "Merge it into the model"
        findings.refuse("weights", f"An adapter has rank {rank}, and vLLM would take up to {allowed}. {fix}.")
    elif rank > _RANKS[0]:
        options = options.with_flags(Flag("--max-lora-rank", (str(next(r for r in (*_RANKS, rank) if r >= rank)),)))
    return options.with_flags(Flag("--enable-lora")) if options.adapters else options


def _is_plain(adapter: Model) -> bool:
    config = adapter.config
    saves_more = any(name not in ("classifier", "score") for name in Numbers(config).items("modules_to_save"))
    is_lora = config.get("peft_type", "LORA") == "LORA" and not config.get("use_dora")
    return is_lora and config.get("bias", "none") == "none" and not saves_more


def _rank(adapter: Model) -> int:
    by_module = Numbers(section(adapter.config, "rank_pattern"))
    return max([Numbers(adapter.config)("r"), *map(by_module, by_module.config)])


def adapter_bytes(options: VllmOptions, model: Model, companions: Companions, width: int) -> int:
    """vLLM makes room for the largest rank on every linear layer, whichever an adapter has trained."""
    if not options.has("--enable-lora"):
        return 0
    shape, rank = model.shape, options.parsed("--max-lora-rank", parsers.whole_number, _RANKS[0])
    slot = len(shape.layers) * rank * (11 * shape.hidden + 3 * shape.intermediate) * width
    largest = max((adapter.size for adapter in companions.adapters.values()), default=0)
    return int(max(slot, largest) * options.parsed("--max-loras", parsers.whole_number, 1))


def is_whole_model(options: VllmOptions, draft: Model | None) -> bool:
    """Unlike a head such as EAGLE's, which borrows from the model that it drafts for."""
    if not draft or options.json("--speculative-config").get("method", "draft_model") != "draft_model":
        return False
    traits = traits_of(options.variant, draft)
    borrows = "draft_vocab_size" in draft.config or "eagle" in (options.draft_model or "").lower()
    return "generates" in traits and "draft" not in traits and not borrows


def check_draft(options: VllmOptions, model: Model, draft: Model | None, findings: Findings) -> None:
    if draft and draft.format == "gguf":
        findings.refuse("weights", f"vLLM does not read the draft {options.draft_model}, a GGUF. Name safetensors.")
    elif draft and is_whole_model(options, draft):
        own, theirs = (Numbers(text_config(one.config))("vocab_size") for one in (model, draft))
        if own and theirs and own != theirs:
            findings.refuse(
                "weights",
                f"The draft {options.draft_model} has a vocabulary of {theirs} tokens, and the model one of {own}. "
                "Name a draft with the same vocabulary.",
            )
