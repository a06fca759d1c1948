"""llama.cpp makes its parsers from the chat template by itself, so the plan only tells what the model offers."""

from __future__ import annotations

from ..._model.chat_templates.formats import Format, format_of
from ..._model.model import Model
from ..._types import parsers
from ..._types.flags import Flag
from ..._types.problems import BadInput
from ..base.chat import NO_PARSER, Chat, template_of
from .options import LlamaCppOptions

_FORMATS = (NO_PARSER, "deepseek", "deepseek-legacy")
_UNREAD = Format(None, "the plan cannot read its chat template", False)
_PLAIN = Format(None, "its flags turn the template's parser off", False)


def with_parsers(options: LlamaCppOptions, model: Model) -> tuple[LlamaCppOptions, Chat]:
    spec = options.spec
    if spec.tool_parser not in (None, NO_PARSER):
        raise BadInput("llama.cpp makes its own parser from the chat template. Take `tool_parser` out.")
    if spec.reasoning_parser:
        name = parsers.choice("reasoning_parser", spec.reasoning_parser, _FORMATS, {})
        options = options.with_flags(Flag("--reasoning-format", (name,)))
    template = template_of(options, model, "--chat-template", "--chat-template-file")
    found = _UNREAD if template is None else format_of(template)
    found = _PLAIN if options.has("--no-jinja", "--skip-chat-parsing") else found
    tools = not found.without_tools and not spec.tool_parser
    thinks = found.thinks or "gpt-oss" in model.shape.families or "gpt_oss" in model.shape.families
    is_off = spec.reasoning_parser == NO_PARSER or parsers.truth(options.value("--reasoning") or "") is False
    reasoning, reasons = thinks and not is_off, []
    if not spec.tool_parser:
        reasons.append("it takes tools" if tools else f"it cannot take tools, as {found.without_tools}")
    if reasoning:
        reasons.append("its thoughts are kept apart from its answer")
    return options, Chat(tools, reasoning, tuple(reasons), may_drop_reasoning=reasoning and not spec.reasoning_parser)
