"""LoRA adapters and draft models, as llama.cpp's flags name them, and what it asks of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._model.model import Model
from ..._types.flags import Flag
from ..._types.problems import BadInput, Findings
from ..._types.spec import ModelSpec
from ..base.companions import Companions, check_named_once

_DRAFT_FLAGS = ("--model-draft", "--spec-draft-hf")
_VOCABULARY_SLACK = 128  # tokens by which a draft's may differ


def _parts(flag: Flag) -> list[tuple[str, str]]:
    """Each source that it names, with the scale after it."""
    if flag.name in _DRAFT_FLAGS:
        return [(value, "") for value in flag.values]
    items = [item for value in flag.values for item in value.split(",")]
    if flag.name == "--lora-scaled":
        return [(source, f":{scale}") for source, _, scale in (item.rpartition(":") for item in items) if source]
    return [(item, "") for item in items] if flag.name == "--lora" else []


def adapters_in(flags: Sequence[Flag]) -> list[str]:
    return [source for flag in flags if flag.name not in _DRAFT_FLAGS for source, _ in _parts(flag)]


def draft_in(flags: Sequence[Flag]) -> str | None:
    return next((flag.values[0] for flag in reversed(flags) if flag.name in _DRAFT_FLAGS and flag.values), None)


def with_keys(spec: ModelSpec, flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
    """The keys `adapters` and `draft` become flags, so that both ways to name them are planned alike."""
    check_named_once(spec, adapters_in(flags), draft_in(flags))
    if len(spec.adapters) > 1:
        raise BadInput(
            "llama.cpp cannot choose among `adapters` by the name that a client asks for. "
            "Give each adapter an entry of its own, or use vLLM."
        )
    if any("," in text for pair in spec.adapters for text in pair):
        raise BadInput("`adapters` has a comma, where llama.cpp would split the name or the path. Take it out.")
    flags += tuple(Flag("--lora", (source,)) for _, source in spec.adapters)
    return flags + ((Flag("--model-draft", (spec.draft,)),) if spec.draft else ())


def with_paths(flag: Flag, paths: Mapping[str, str]) -> Flag:
    parts = _parts(flag)
    if all(paths.get(source, source) == source for source, _ in parts):
        return flag
    value = ",".join(paths.get(source, source) + scale for source, scale in parts)
    return Flag(_DRAFT_FLAGS[0] if flag.name in _DRAFT_FLAGS else flag.name, (value,))


def is_whole_model(draft: Model | None) -> bool:
    """Unlike a head, whose kind llama.cpp reads from its file."""
    heads = ("eagle", "dflash", "dspark", "assistant")
    if not draft or not draft.files or any(word in draft.shape.families[0] for word in heads if draft.shape.families):
        return False
    return "layer.0" in draft.parts


def check_companions(spec: ModelSpec, model: Model, companions: Companions, findings: Findings) -> None:
    for source, adapter in companions.adapters.items():
        if adapter.files and adapter.format != "gguf" and model.format == "gguf":
            findings.refuse(
                "weights",
                f"The adapter {source} can be converted only beside its base model's safetensors. "
                "Name those in `model`, or a GGUF of the adapter.",
            )
    for name, _ in spec.adapters:
        findings.warn(
            "engine",
            f"llama.cpp applies the adapter to every request, so the model is served as {name} alone. "
            "For the base model too, add an entry without `adapters`.",
        )
    if (draft := companions.draft) and is_whole_model(draft) and model.files:
        own, theirs = model.shape.vocabulary, draft.shape.vocabulary
        kinds = {one.config.get("tokenizer") for one in (model, draft)} - {None}
        if abs(own - theirs) > _VOCABULARY_SLACK or len(kinds) > 1:
            findings.refuse(
                "weights",
                f"The draft has another vocabulary than the model, with {theirs} tokens against {own}. "
                "Name a draft of the same family.",
            )
