"""What the model would write after each prompt, cut from the conversations that its template renders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from ....module_utils._contract.samples import ANSWER, CALLS, QUESTION, THOUGHT, Sample
from .conversations import END_OF_TEXT, Rendered, Turn

TAG = re.compile(r"<[^<>\s=\"]{1,40}>|\[/?[A-Z_]{3,20}\]")
_OPENING = re.compile(r"<([\w:]*think[\w:]*)>\s*$")
_EMPTY_THOUGHT = re.compile(r"\s*(?:<[\w:]*think[\w:]*>\s*)?</[\w:]*think[\w:]*>\s*")
# For a template that never prints a thought, and only cuts one out of earlier answers.
_AROUND_A_THOUGHT = (("<think>", "</think>"), ("[THINK]", "[/THINK]"), ("<|channel>thought\n", "<channel|>"))


def samples_of(template: str, conversations: Sequence[Rendered]) -> list[Sample]:
    distinct: dict[str, Rendered] = {}
    for rendered in conversations:
        distinct.setdefault(rendered.prompt or "", rendered)
    distinct.pop("", None)
    samples = [sample for one in distinct.values() for sample in _samples(one, has_switch=len(distinct) > 1)]
    if any(THOUGHT in sample["text"] for sample in samples):
        return samples
    return [*samples, *_with_a_thought(template, samples)]


def _with_a_thought(template: str, samples: Sequence[Sample]) -> Iterator[Sample]:
    for opening, closing in [pair for pair in _AROUND_A_THOUGHT if pair[1] in template][:1]:
        for sample in samples:
            if closing not in sample["prompt"].rpartition(QUESTION)[2] + sample["text"]:
                yield {**sample, "text": f"{opening}{THOUGHT}{closing}{sample['text']}"}


def opens_a_thought(prompt: str) -> bool:
    return bool(_OPENING.search(prompt))


def _samples(rendered: Rendered, *, has_switch: bool) -> Iterator[Sample]:
    prompt, answer = rendered.prompt or "", rendered.answer
    if not answer.plain or ANSWER not in answer.plain:
        return
    ending = answer.plain.rpartition(ANSWER)[2].replace(END_OF_TEXT, "").rstrip()
    stop = next((tag for tag in TAG.findall(ending)[-1:] if ending.endswith(tag)), ending)

    def sample(prompt: str, text: str, calls: int) -> Sample:
        text = text.replace(END_OF_TEXT, "").rstrip().removesuffix(stop)  # the engine passes on no stop token
        return {"settings": rendered.settings, "prompt": prompt, "text": text, "calls": calls}

    texts = list(_continuations(prompt, answer))
    if not has_switch and not opens_a_thought(prompt):
        # Nothing shows that this model thinks. Models that do and models that do not share such templates.
        texts += [_without_empty_thought(_after(prompt, answer.plain))]
    yield from (sample(prompt, text, 0) for text in dict.fromkeys(texts))

    if prompt := rendered.prompt_with_tools or "":
        for count, turn in rendered.calls:
            written = _after(prompt, turn.plain or "")
            if all(call["name"] in written for call in CALLS[:count]):
                yield from (sample(prompt, text, count) for text in _continuations(prompt, turn))
                return


def _continuations(prompt: str, turn: Turn) -> Iterator[str]:
    plain, thinking = turn.plain or "", turn.thinking or ""
    follows = thinking.startswith(prompt) and THOUGHT in thinking
    if opening := _OPENING.search(prompt):
        # Many templates leave earlier thoughts out, so the model's own has to be put back.
        bare = _without_empty_thought(_after(prompt, plain))
        yield thinking[len(prompt) :] if follows else f"{THOUGHT}</{opening[1]}>{bare}"
        return
    if follows:
        yield thinking[len(prompt) :]
    if plain.startswith(prompt):
        yield plain[len(prompt) :]
    elif not follows:
        yield _without_empty_thought(_after(prompt, plain))


def _after(prompt: str, whole: str) -> str:
    """The assistant's turn. The text before the question may differ once there is an answer."""
    begun, rest = prompt.rpartition(QUESTION)[2], whole.partition(QUESTION)[2]
    same = len(os.path.commonprefix([begun, rest]))  # noqa: RUF071
    half_a_tag = re.search(r"<[^<>]*$", rest[:same]) if same < len(begun) else None
    return rest[half_a_tag.start() if half_a_tag else same :]


def _without_empty_thought(text: str) -> str:
    return text[empty.end() :] if (empty := _EMPTY_THOUGHT.match(text)) else text
