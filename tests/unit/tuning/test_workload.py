"""The load of a trial, against an engine that counts its prompts as its tokenizer would."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._tuning.workload import Load


@pytest.mark.parametrize(("characters", "least"), [(1, 900), (2, 900), (4, 700)])
def test_prompts_are_as_long_as_asked_whatever_the_tokenizer(characters, least, monkeypatch):
    def count(question):
        return len(json.loads(question.body)["prompt"]) // characters

    def events(question):
        lengths.append(count(question))
        return [{"choices": [{"text": "word"}]}] * 4

    lengths = []
    probe = SimpleNamespace(reply_to=lambda question, _: json.dumps({"usage": {"prompt_tokens": count(question)}}))
    load = Load(probe, "m", "completion")
    monkeypatch.setattr(load, "_events", events)
    load.measure({"use": "chat", "prompt_tokens": 1000, "answer_tokens": 4, "clients": 1, "rounds": 2}, 60, 0)
    assert len(lengths) == 4 and least < min(lengths) <= max(lengths) < 1200
