"""The parsers for a model's calls and thoughts. `make oracle` has asked each release about each published shape."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ....module_utils._engines.vllm import parser_flags
from ..._model.chat_templates.formats import Format, format_of, rendered_format
from ..._model.model import Model
from ..._types.flags import Flag
from ..._types.problems import Findings, did_you_mean
from ..._types.variant import LockFile, OwnBinary
from ..base.chat import NO_PARSER, Chat, template_of
from .options import VllmOptions
from .variants import VllmVariant

_LOCKS = ("vllm-stock", "vllm-cu12")
# For these, vLLM writes the prompt with code of its own, whatever template the model has.
_BY_ARCHITECTURE = {
    "GptOss": ("openai", "openai_gptoss"),
    "DeepseekV32": ("deepseek_v32", "deepseek_v3"),
    "DeepseekV4": ("deepseek_v4", "deepseek_v4"),
    "DeepseekV41": ("deepseek_v41", "deepseek_v41"),
    "KimiK3": ("kimi_k3", "kimi_k3"),
    "KimiK31": ("kimi_k3", "kimi_k3"),
    "Inkling": ("inkling", "inkling"),
}
_UNREAD = Format(None, "the plan cannot read its chat template", False)
_PLUGINS = {"tool_parser": "--tool-parser-plugin", "reasoning_parser": "--reasoning-parser-plugin"}
Pair = tuple[str | None, str | None]  # for tools, and for reasoning


@dataclass(frozen=True)
class Recorded:
    tool_parser: list[str]
    reasoning_parser: list[str]
    shapes: dict[str, tuple[str | None, str | None, list[str]]]  # the pair, and the tokens that it needs


@cache
def _load(lock: str) -> Recorded:
    return Recorded(**json.loads(Path(__file__).with_name(f"{lock}.parsers.json").read_bytes()))


def _recorded(variant: VllmVariant) -> list[Recorded]:
    """For a release that has not been asked, what holds in all that have."""
    return list(map(_load, [variant.source.name] if isinstance(variant.source, LockFile) else _LOCKS))


def _built_in(options: VllmOptions, model: Model) -> Pair | None:
    if options.value("--tokenizer-mode") not in (None, "auto", "mistral", *(p[0] for p in _BY_ARCHITECTURE.values())):
        return None
    has_tokenizer = any(name == "tekken.json" or name.startswith("tokenizer.model.v") for name in model.files)
    is_mistrals = not model.template or any(name.startswith("consolidated") for name in model.files)
    if options.value("--tokenizer-mode") == "mistral" or (has_tokenizer and is_mistrals):
        return "mistral", None
    return _BY_ARCHITECTURE.get(next(iter(model.architectures), "").partition("For")[0])


def has_template(options: VllmOptions, model: Model) -> bool:
    return model.chat_template or options.has("--chat-template") or bool(_built_in(options, model))


def with_parsers(options: VllmOptions, model: Model, findings: Findings) -> tuple[VllmOptions, Chat]:
    spec, variant = options.spec, options.variant
    _check_names(options, findings)
    tools = spec.tool_parser
    reasoning = spec.reasoning_parser or str(options.json("--structured-outputs-config").get("reasoning_parser") or "")
    template = template_of(options, model, "--chat-template")
    found = _UNREAD if template is None or options.has("--tokenizer") else format_of(template)
    pair = _built_in(options, model)
    if pair and not all(pair[0] in one.tool_parser for one in _recorded(variant)):
        pair = pair if not isinstance(variant.source, LockFile) else (None, None)
    looked_up = _looked_up(variant, model, found)
    pair = looked_up if not pair or (looked_up and looked_up[0] == pair[0] and not pair[1]) else pair
    question = None
    if options.has("--config") or "hf" in (tools, reasoning):  # that file may name parsers, and `hf` takes no partner
        pair, found = (None, None), found._replace(without_tools="the plan leaves its parsers to its own flags")
    elif not pair and not (tools and reasoning) and not isinstance(variant.source, OwnBinary):
        question = {
            "samples": rendered_format(template or "")[1],
            "thinks": found.thinks,
            "wanted": [feature for feature, theirs in {"tools": tools, "reasoning": reasoning}.items() if not theirs],
            "trusts_code": options.has("--trust-remote-code"),
        }
    ours = pair or (None, None)
    chosen = (_named(tools or ours[0]), _named(reasoning or ours[1]))
    options = with_named_parsers(options, *chosen)
    if options.has("--enable-auto-tool-choice") and not (chosen[0] or question or options.has("--config")):
        message = (
            "vLLM does not start with `--enable-auto-tool-choice` and no parser. Take it out, or name a `tool_parser`."
        )
        findings.refuse("engine", message)
    chat = Chat(
        tools=bool(chosen[0]) and options.has("--enable-auto-tool-choice"),
        reasoning=bool(chosen[1]),
        question=question,
        may_drop_reasoning=not reasoning and bool(chosen[1] or question),
    )
    return options, replace(chat, reasons=tuple(_reasons(options, chosen, found, is_asked=bool(question))))


def with_named_parsers(options: VllmOptions, tools: str | None, reasoning: str | None) -> VllmOptions:
    words = parser_flags(_named(tools), _named(reasoning))
    if options.has("--no-enable-auto-tool-choice") and "tools" in words:
        words["tools"] = words["tools"][:2]
    flags = [Flag(name, (value,)) for name, value, *_ in words.values()]
    return options.with_flags(*flags, *(Flag(name) for found in words.values() for name in found[2:]))


def _named(parser: str | None) -> str | None:
    return None if parser == NO_PARSER else parser


def _looked_up(variant: VllmVariant, model: Model, found: Format) -> Pair | None:
    if not found.shape:
        return None, None
    answers = [recorded.shapes.get(found.shape) for recorded in _recorded(variant)]
    if not answers[0] or any(not other or other[:2] != answers[0][:2] for other in answers):
        return None
    needed = {token for answer in answers if answer for token in answer[2]}
    has_them = model.added_tokens is None or needed <= {*model.added_tokens}
    return (answers[0][0], answers[0][1]) if has_them else None


def _reasons(options: VllmOptions, chosen: Pair, found: Format, *, is_asked: bool) -> Iterator[str]:
    tools, reasoning = chosen
    if tools:
        yield f"it takes tools, through the parser {tools}"
    if reasoning:
        yield f"its thoughts are kept apart from its answer, by the parser {reasoning}"
    if is_asked:
        yield "no recorded parser fits its chat template, so the installed engine is asked for one before it starts"
    elif not tools and not options.spec.tool_parser:
        why = found.without_tools or f"no parser of vLLM {options.variant.version} is known to read its calls"
        yield f"it cannot take tools, as {why}"


def _check_names(options: VllmOptions, findings: Findings) -> None:
    variant = options.variant
    for key, plugin in _PLUGINS.items() if isinstance(variant.source, LockFile) else ():
        name, known = _named(getattr(options.spec, key)), getattr(_recorded(variant)[0], key)
        if name and name not in known and not options.has(plugin):
            is_elsewhere = any(name in getattr(_load(lock), key) for lock in _LOCKS)
            hint = " Another variant has it." if is_elsewhere else did_you_mean(name, known)
            findings.refuse(
                "engine",
                f"vLLM {variant.version} has no {key.replace('_', ' ')} `{name[:60]}`, and would not start.{hint} "
                "Take it out to let the plan choose.",
            )
