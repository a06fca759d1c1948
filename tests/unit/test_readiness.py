import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._logs import causal_line
from ansible_collections.gpulab.llm.plugins.module_utils._runtime.probe import ProbeFailed, judge


def chat(**message):
    return "chat", {"choices": [{"message": message}]}


def verdict(kind, reply, expect=None):
    try:
        judge(kind, json.dumps(reply).encode(), expect)
    except ProbeFailed as failure:
        return str(failure)
    return "ready"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (chat(content="Paris."), "ready"),
        (chat(content=None, reasoning_content="The user asks"), "ready"),
        (("completion", {"choices": [{"text": " Paris"}]}), "ready"),
        (("embedding", {"data": [{"embedding": [0, -0.5]}]}), "ready"),
        (("rerank", {"results": [{"relevance_score": 0}]}), "ready"),
        (chat(content=" \n"), "is empty"),
        (chat(content="!" * 16), "repeats"),
        (chat(content="<pad>" * 16), "dtype"),
        (("embedding", {"data": [{"embedding": [0, 0]}]}), "all zeros"),
        (("embedding", {"data": [{"embedding": [1, float("nan")]}]}), "not finite"),
        (("rerank", {"results": [{"relevance_score": None}]}), "not finite"),
        (("chat", {"error": "x"}), "not an OpenAI answer"),
    ],
)
def test_only_a_sane_answer_counts(answer, words):
    assert words in verdict(*answer)


def test_verify_wants_its_words():
    assert verdict(*chat(content="PARIS"), "Paris") == "ready" and "lacks 'Rome'" in verdict(
        *chat(content="Paris"), "Rome"
    )


@pytest.mark.parametrize(
    "lines",
    [
        [
            "Traceback",
            "    raise ValueError(",
            "ValueError: THE CAUSE",
            "RuntimeError: Engine core initialization failed",
        ],
        ["FAILED: [code=1] a.cu.o", "nvcc -DX a.cu", "a.cu:1: fatal error: THE CAUSE", "ninja: build stopped: failed."],
        ["WARNING may cause `OSError: too many files`", "ERROR RuntimeError: THE CAUSE"],
        ["I loading", "E srv THE CAUSE", "E srv exiting due to model loading error"],
        ["fine", "THE CAUSE", "gpulab: failed: The engine exited with status 1."],
    ],
)
def test_the_line_that_matters(lines):
    assert "THE CAUSE" in causal_line(lines)
