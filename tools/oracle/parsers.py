"""`python -m oracle.parsers LOCK`, in that lock's Python, records which of vLLM's parsers read each shape."""

import importlib
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Collection, Sequence
from typing import Any

from . import card
from .corpus import FOLDER, save

ROOT = FOLDER.parents[1]


def tokenizer_for(members: Sequence[dict[str, Any]], tags: Collection[str]) -> Any:
    """It stands in for the models' own: each tag and each word is a token."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    words = ByteLevelBPETokenizer()
    texts = [sample["text"] for member in members for sample in member["samples"]]
    words.train_from_iterator(texts, min_frequency=1, show_progress=False)
    # Tencent's tags end in a word that their parsers take from the tokenizer's config.
    suffix = next((found[1] for tag in tags if (found := re.fullmatch(r"<tool_calls(:\w+)>", tag))), "")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, token_suffix=suffix)
    tokenizer.add_tokens(sorted(tags))
    return tokenizer


def answer_for(judge: Any, members: Sequence[dict[str, Any]]) -> dict[str, Any]:
    def cases(tags: Collection[str]) -> list[Any]:
        tokenizer = tokenizer_for(members, tags)
        distinct = {json.dumps([one["settings"], one["prompt"][-40:], one["text"]]): one for one in samples}
        return [judge.Case(sample, tokenizer) for sample in distinct.values()]

    samples = [sample for member in members for sample in member["samples"]]
    tags = {tag for member in members for tag in member["tags"]}
    parsers = judge.choose(cases(tags), thinks=members[0]["thinks"])
    samples = [sample for sample in samples if parsers.tools or not sample["calls"]]
    # A parser may refuse to start without a token, or misread the text. The plan looks for these in the real tokenizer.
    needed = set(tags) if any(parsers) else set()
    for tag in sorted(needed, key=lambda tag: (any(tag in sample["text"] for sample in samples), tag)):
        if judge.passes(parsers, cases(needed - {tag}), steps=[0, 1]):
            needed.remove(tag)
    calls = [case for case in cases(tags) if case.sample["calls"]]
    readings = ((judge.read(parsers, case, step, offers_tools=True), case) for case in calls for step in (0, 1, 3))
    is_exact = bool(calls) and all(found.calls == judge.CALLS[: case.sample["calls"]] for found, case in readings)
    names = [member["name"] for member in members]
    return {**parsers._asdict(), "exact": is_exact, "tokens": sorted(needed), "templates": names}


def main(lock: str, part: str = "") -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    card.plug_in()
    sys.path.insert(0, str(ROOT))
    judge = importlib.import_module("plugins.module_utils._engines.vllm.chat_parsers")
    path = FOLDER / lock / "parsers.json"
    shapes = json.loads((ROOT / "build/samples.json").read_text())
    answers = {shape: one for shape, one in json.loads(path.read_text()).items() if shape in shapes} if part else {}
    for shape, members in shapes.items():
        if any(part in member["name"] for member in members):
            answers[shape] = answer_for(judge, members)
            print(lock, *answers[shape].values(), flush=True)
    save(path, answers)
    tools, reasoning = judge.names()
    save(path.with_name("parser_names.json"), {"tool_parser": tools, "reasoning_parser": reasoning})
    os._exit(0)  # torch takes long to end


if __name__ == "__main__":
    main(*sys.argv[1:])
