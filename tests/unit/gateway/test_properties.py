"""Bodies are read as the engines read them, and an answer is counted and unchanged however it is cut."""

import itertools
import json

from ansible_collections.gpulab.llm.plugins.module_utils._engines import ENGINES_ON_HOST
from ansible_collections.gpulab.llm.plugins.module_utils._gateway import scan
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.bodies import Body
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.meter import Meter
from ansible_collections.gpulab.llm.plugins.module_utils._relay import limits
from bodies import bodies, values
from hypothesis import given, settings
from hypothesis import strategies as st

VLLM, LLAMA_CPP = ENGINES_ON_HOST["vllm"].api, ENGINES_ON_HOST["llama_cpp"].api
COUNTS = st.integers(1, 10**6)
TEXTS = st.lists(
    st.sampled_from(['"usage":{"prompt_tokens":1}', '"index":7', "\n\n", "\u00e9", '"choices":[]', "x" * 70_000]),
    max_size=3,
).map("".join)
CUTS = st.tuples(st.lists(st.integers(0, 10**6), max_size=12), st.lists(st.integers(0, 700), max_size=12))


@settings(max_examples=300)
@given(bodies)
def test_a_body_names_the_model_that_pythons_parser_finds_and_keeps_all_else(text):
    """vLLM reads bodies with that parser. tests/integration/test_real_llama_cpp.py asks the other engine."""
    body, engines = Body(), json.loads(text)
    body.append(text)
    body.found = scan.scan_json(text)
    assert not body.found.fault and body.found.members.get("model") == engines.get("model")
    size, sent = body.with_members({"stream": "ours"})
    assert not engines or (json.loads(sent) == {**engines, "stream": "ours"} and len(sent) == size)


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth_of, inner), default=0)


@given(value=values, window=st.integers(1, 9), most=st.integers(1, 3))
def test_nesting_is_counted_right_wherever_a_window_ends(monkeypatch, value, window, most):
    monkeypatch.setattr(scan, "_WINDOW", window)
    monkeypatch.setattr(limits, "NESTING", most)
    assert bool(scan.scan_json(json.dumps({"a": value}).encode()).fault) == (1 + depth_of(value) > most)


def event(content):
    return f"data: {json.dumps(content, separators=(',', ':'), ensure_ascii=False)}\n\n".encode()


def through(meter, text, cuts):
    """It is cut anywhere, and often near its end, where the counts are."""
    places = sorted({0, len(text), *(cut % len(text) for cut in cuts[0]), *(max(len(text) - n, 0) for n in cuts[1])})
    return b"".join([*(meter.feed(text[start:end]) for start, end in itertools.pairwise(places)), meter.finish()])


@given(st.lists(TEXTS, max_size=4), COUNTS, COUNTS, st.booleans(), CUTS)
def test_a_stream_of_vllm(texts, prompt, completion, hides, cuts):
    words = b"".join(event({"choices": [{"index": 0, "text": text}], "usage": None}) for text in texts)
    usage = event({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": completion}})
    meter = Meter(VLLM, "/v1/completions", is_stream=True, hides_usage=hides)
    sent = through(meter, words + usage + b"data: [DONE]\n\n", cuts)
    assert sent == words + (b"" if hides else usage) + b"data: [DONE]\n\n"
    assert meter.tokens == (prompt, completion) and not meter.has_failed


@given(st.lists(st.tuples(TEXTS, COUNTS, COUNTS, st.integers(0, 2000)), min_size=1, max_size=3), CUTS)
def test_a_stream_of_llama_cpp_for_several_prompts(choices, cuts):
    def stream(step):
        timings = [
            {"cache_n": cached // step * step, "prompt_n": prompt + cached % step, "predicted_n": completion}
            for _, prompt, completion, cached in choices
        ]
        return b"".join(event({"index": n, "content": one[0], "timings": timings[n]}) for n, one in enumerate(choices))

    meter = Meter(LLAMA_CPP, "/completion", is_stream=True, hides_usage=False)
    assert through(meter, stream(1), cuts) == stream(256)
    assert meter.tokens == (sum(one[1] + one[3] for one in choices), sum(one[2] for one in choices))


@given(TEXTS, COUNTS, COUNTS, st.booleans(), CUTS)
def test_an_answer_of_anthropics_kind(text, prompt, completion, is_stream, cuts):
    opening = {"input_tokens": prompt, "cache_read_input_tokens": 512, "output_tokens": 0}
    # A tool's input is the model's own JSON.
    call = {"content": [{"input": {"text": text, "usage": {"input_tokens": 1, "output_tokens": 1}}}]}
    whole = json.dumps({**call, "usage": {**opening, "output_tokens": completion}}).encode()
    events = (
        event({"message": {"usage": opening}}) + event({"text": text}) + event({"usage": {"output_tokens": completion}})
    )
    meter, answer = (
        Meter(LLAMA_CPP, "/v1/messages", is_stream=is_stream, hides_usage=False),
        events if is_stream else whole,
    )
    assert through(meter, answer, cuts) == answer and meter.tokens == (prompt + 512, completion)
