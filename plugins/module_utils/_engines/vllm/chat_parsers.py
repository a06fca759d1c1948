"""Asks vLLM's parsers which of them read back what a chat template writes. This runs in vLLM's Python."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
from functools import partial
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from ..._contract.samples import ANSWER, CALLS, QUESTION, THOUGHT, TOOLS, Sample
from .parser import serve_parser

# Several parsers read most formats. These are the ones that the publishers name most often.
_USUAL_FOR_TOOLS = ("hermes", "qwen3_coder", "glm47", "llama3_json", "mistral", "deepseek_v4")
_USUAL_FOR_REASONING = ("qwen3", "deepseek_r1", "glm45")
_STEPS = (0, 1, 3)  # tokens in each piece of a stream, where 0 is the whole text at once


class Parsers(NamedTuple):
    tools: str | None = None
    reasoning: str | None = None


class Case(NamedTuple):
    sample: Sample
    tokenizer: Any


class ParsedTurn(NamedTuple):
    thought: str
    content: str
    calls: list[dict[str, Any]]
    awaits_thought: bool = False  # after the prompt, and before it lets a grammar begin


def names() -> tuple[list[str], list[str]]:
    """Of the parsers for tools, and of those for reasoning."""
    tools = importlib.import_module("vllm.tool_parsers").ToolParserManager
    reasoning = importlib.import_module("vllm.reasoning").ReasoningParserManager
    return sorted(tools.list_registered()), sorted(reasoning.list_registered())


def choose_for_model(question: Mapping[str, Any]) -> Parsers:
    try:
        serve_parser()  # which makes vLLM do without a card
        load = importlib.import_module("vllm.tokenizers").get_tokenizer
        tokenizer = load(question["model"], trust_remote_code=question["trusts_code"])
        return choose([Case(sample, tokenizer) for sample in question["samples"]], thinks=question["thinks"])
    except Exception as failure:  # the model is still good for plain text
        print(f"It gets no parsers, as this vLLM cannot be asked for them ({failure!r}).")
        return Parsers()


def choose(cases: Sequence[Case], *, thinks: bool) -> Parsers:
    """A reasoning parser also holds grammars back until a thought has ended.

    So a model that is not known to think gets only the one that belongs to its parser for tools.
    """
    all_tools, all_reasoning = names()
    answers = [case for case in cases if not case.sample["calls"]]
    calls = [case for case in cases if case.sample["calls"]]

    def twins(name: str) -> list[Parsers]:
        """Some parsers work only beside their namesake."""
        return [Parsers(name, name)] if name in all_tools and name in all_reasoning else []

    has_thoughts = any(THOUGHT in case.sample["text"] for case in cases)
    usual = _USUAL_FOR_REASONING if calls else sorted(_USUAL_FOR_REASONING)
    reasoning = [
        name
        for name in _usual_first(all_reasoning if has_thoughts else [], usual)
        if any(passes(pair, answers) for pair in [Parsers(None, name), *twins(name)])
    ]
    tools = [
        name
        for name in _usual_first(all_tools if calls else [], _USUAL_FOR_TOOLS)
        if any(passes(pair, [case], steps=[0]) for case in calls for pair in [Parsers(name), *twins(name)])
    ]
    if thinks:
        pairs = [Parsers(one, other) for one in tools for other in sorted(reasoning, key=partial(_distance, one))]
        pairs += map(Parsers, tools)
    else:
        pairs = [pair for one in tools for pair in [*(twins(one) if one in reasoning else []), Parsers(one)]]
    found = next((pair for pair in pairs if passes(pair, cases)), None)
    alone = (Parsers(None, name) for name in reasoning if thinks)
    return found or next((pair for pair in alone if passes(pair, answers)), Parsers())


def _distance(one: str, other: str) -> tuple[bool, int]:
    """Parsers of one family go together, as glm47 and glm45 do."""
    shared = len(os.path.commonprefix([one, other]))  # noqa: RUF071
    return (other not in _USUAL_FOR_REASONING, -shared) if shared >= 4 else (True, 0)


def _usual_first(names: Sequence[str], usual: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: usual.index(name) if name in usual else len(usual))


def passes(parsers: Parsers, cases: Sequence[Case], steps: Sequence[int] = _STEPS) -> bool:
    with contextlib.suppress(Exception):  # a parser raises what it likes on a format that is not its own
        return all(
            _is_right(read(parsers, case, step, offers_tools=offers), parsers, case.sample)
            for step in steps
            for case in cases
            for offers in ([True] if case.sample["calls"] else [False, True] if parsers.tools else [False])
        )
    return False


def _is_right(reading: ParsedTurn, parsers: Parsers, sample: Sample) -> bool:
    answer, thought = "" if sample["calls"] else ANSWER, THOUGHT if THOUGHT in sample["text"] else ""
    if reading.calls not in (CALLS[: sample["calls"]], _as_printed(sample)):
        return False
    if not parsers.reasoning:  # the thought stays in the content
        return answer in reading.content
    is_bare = not sample["settings"] and sample["text"].strip() == ANSWER
    if is_bare and reading.awaits_thought and parsers.reasoning != parsers.tools:  # a JSON schema would not be kept
        return False
    left_over = re.sub(r"<[^<>]*>", "", reading.content) if sample["calls"] else reading.content
    return (reading.thought.strip(), left_over.strip()) == (thought, answer)


def _as_printed(sample: Sample) -> list[dict[str, Any]]:
    """Some templates print a list in Python's way, where their models write JSON. That text is the template's fault."""

    def printed(value: object) -> object:
        return (
            str(value)
            if isinstance(value, list) and re.search(f">\\s*{re.escape(str(value))}", sample["text"])
            else value
        )

    return [
        {**call, "arguments": {name: printed(value) for name, value in call["arguments"].items()}}
        for call in CALLS[: sample["calls"]]
    ]


def read(parsers: Parsers, case: Case, step: int, *, offers_tools: bool) -> ParsedTurn:
    protocol = importlib.import_module("vllm.entrypoints.openai.chat_completion.protocol")
    request = protocol.ChatCompletionRequest(
        model="model",
        messages=[{"role": "user", "content": QUESTION}],
        chat_template_kwargs=case.sample["settings"],
        **({"tools": TOOLS, "tool_choice": "auto"} if offers_tools else {}),
    )
    manager = importlib.import_module("vllm.parser").ParserManager
    is_unified = hasattr(importlib.import_module("vllm.parser").Parser, "parse")
    return (_read_unified if is_unified else _read_apart)(manager, parsers, case, request, step)


def _pieces(case: Case, request: Any, step: int) -> Iterator[tuple[str, list[int]]]:
    """As the engine's detokenizer gives them."""
    ids, text, start = case.tokenizer.encode(case.sample["text"], add_special_tokens=False), "", 0
    for end in [*range(step, len(ids), step), len(ids)] if step else [len(ids)]:
        longer = case.tokenizer.decode(ids[:end], skip_special_tokens=request.skip_special_tokens is not False)
        if not longer.endswith("\ufffd"):  # half a character waits for the rest
            yield longer[len(text) :], ids[start:end]
            text, start = longer, end


def _read_unified(manager: Any, parsers: Parsers, case: Case, request: Any, step: int) -> ParsedTurn:
    parser_class = manager.get_parser(parsers.tools, parsers.reasoning, enable_auto_tools=bool(parsers.tools))
    prompt = case.tokenizer.encode(case.sample["prompt"], add_special_tokens=False)

    def new_parser() -> Any:
        parser = parser_class(case.tokenizer, request.tools, chat_template_kwargs=case.sample["settings"])
        if hasattr(parser, "set_prompt_token_ids"):
            parser.set_prompt_token_ids(prompt)
        return parser

    if parsers.reasoning or request.tools:
        request = new_parser().adjust_request(request)
    parser, pieces = new_parser(), list(_pieces(case, request, step))
    if not step:
        text, ids = pieces[0]
        thought, content, calls = parser.parse(text, request, bool(parsers.tools), model_output_token_ids=ids)
        awaits_thought = bool(parsers.reasoning) and not new_parser().is_reasoning_end(prompt)
        return ParsedTurn(
            thought or "", content or "", [_call(c.name, c.arguments) for c in calls or ()], awaits_thought
        )
    deltas = [parser.parse_delta(text, ids, request, prompt, finished=False) for text, ids in pieces]
    deltas = list(filter(None, [*deltas, parser.parse_delta("", [], request, prompt, finished=True)]))
    return ParsedTurn(
        "".join(delta.reasoning or "" for delta in deltas),
        "".join(delta.content or "" for delta in deltas),
        [_call(*call) for call in _streamed_calls(deltas)],
    )


def _read_apart(manager: Any, parsers: Parsers, case: Case, request: Any, step: int) -> ParsedTurn:
    """Older releases join their two parsers inside the server. So of a stream, only the calls' names are checked."""
    tool_class = manager.get_tool_parser(parsers.tools, enable_auto_tools=True) if request.tools else None
    if tool_class:
        request = tool_class(case.tokenizer, request.tools).adjust_request(request)
    thought, content, awaits_thought = "", next(_pieces(case, request, 0))[0], False
    if reasoning_class := manager.get_reasoning_parser(parsers.reasoning):
        parser = reasoning_class(case.tokenizer, chat_template_kwargs=case.sample["settings"])
        thought, content = (part or "" for part in parser.extract_reasoning(content, request))
        prompt = case.tokenizer.encode(case.sample["prompt"], add_special_tokens=False)
        awaits_thought = not parser.is_reasoning_end(prompt)
    if not tool_class:
        return ParsedTurn(thought, content, [], awaits_thought)
    found = tool_class(case.tokenizer, request.tools).extract_tool_calls(content, request)
    calls = [_call(call.function.name, call.function.arguments) for call in found.tool_calls]
    if step == 1 and calls:
        rest = Case({**case.sample, "text": content}, case.tokenizer)
        if _streamed_names(tool_class(case.tokenizer, request.tools), rest, request) != [one["name"] for one in calls]:
            return ParsedTurn(thought, content, [])
    return ParsedTurn(thought, (found.content or "") if found.tools_called else content, calls)


def _streamed_names(parser: Any, case: Case, request: Any) -> list[str]:
    deltas, text = [], ""
    ids: list[int] = []
    for more, new_ids in _pieces(case, request, 1):
        arguments = (text, text + more, more, ids, [*ids, *new_ids], new_ids, request)
        deltas.append(parser.extract_tool_calls_streaming(*arguments))
        text, ids = text + more, [*ids, *new_ids]
    return [name for name, _ in _streamed_calls(list(filter(None, deltas)))]


def _streamed_calls(deltas: Sequence[Any]) -> list[tuple[str, str]]:
    calls: dict[int, tuple[str, str]] = {}
    for part in (part for delta in deltas for part in delta.tool_calls or () if part.function):
        name, arguments = calls.get(part.index, ("", ""))
        calls[part.index] = name + (part.function.name or ""), arguments + (part.function.arguments or "")
    return list(calls.values())


def _call(name: str, arguments: str) -> dict[str, Any]:
    return {"name": name, "arguments": json.loads(arguments)}
