"""What the engines propose, what the plan discards, and the keys that come of it."""

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines import ENGINES
from ansible_collections.gpulab.llm.plugins.plugin_utils._engines.base.candidates import Edit
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.entries import edited_keys
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.report import candidates_text
from ansible_collections.gpulab.llm.plugins.plugin_utils._tuning.trials import HostBench
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import Refusal
from simulation.hardware import A6000, RTX3090, V100, cards
from tuned import GGUF, subject_of, taken_up

M = "/srv/models/"


def listing(subject, use="chat"):
    """What would be tried, and what is discarded."""
    text = candidates_text(HostBench(subject, use, 1800, None, None), subject.parameters(use))
    return text.partition("The plan discards")[::2]


@pytest.mark.parametrize(
    ("entry", "lab", "use", "tried"),
    [
        (
            {"model": M + "Qwen3.6-27B-Q4_K_M.gguf", "gpus": [0, 1], "context": 8192, "concurrency": 2},
            cards(RTX3090, RTX3090),
            "batch",
            [
                "speculation mtp, spec-draft-n-max 5",
                "speculation ngram",
                "ubatch-size 2048",
                "concurrency 4",
                "q8_0, which changes",
            ],
        ),
        ({**GGUF, "gpus": [0, 1], "context": 8192}, cards(RTX3090, RTX3090), "chat", ["split-mode tensor"]),
        ({**GGUF, "gpus": "cpu", "context": 8192}, (), "agents", ["threads 4", "threads 8"]),
        (
            {"model": M + "oss.gguf", "context": 8192},
            cards(RTX3090),
            "chat",
            ["n-cpu-moe", "threads"],
        ),
        (
            {"model": M + "Qwen3.6-27B-AWQ", "gpus": [0, 1], "context": 8192},
            cards(A6000, A6000),
            "batch",
            [
                "pipeline-parallel-size 2",
                "p2p False",
                "speculation mtp",
                "speculation ngram",
                "max-num-batched-tokens 8192",
                "concurrency 32",
            ],
        ),
    ],
)
def test_each_engine_proposes_its_own(entry, lab, use, tried):
    text = listing(subject_of(entry, lab, cores=8)[1], use)
    assert [words for words in tried if words not in text[0]] == [], text


def test_what_does_not_fit_or_cannot_start_is_discarded():
    entry = {**GGUF, "gpus": [0, 1], "context": 131072, "concurrency": 1}
    tried, discarded = listing(subject_of(entry, cards(RTX3090, RTX3090))[1], "batch")
    assert "concurrency 2" in tried and "concurrency 4" in discarded and "split-mode row" in discarded


def test_no_candidate_takes_a_neighbours_room_or_much_of_the_context():
    neighbour = {"name": "other", "model": M + "Qwen3-0.6B", "memory": "8G"}
    subject = subject_of({**GGUF, "concurrency": 1}, cards(RTX3090), [neighbour])[1]
    assert "context of only" in subject.planned([Edit({"concurrency": 4})])
    subject = subject_of(
        {**GGUF, "concurrency": 1, "context": 16384}, cards(RTX3090), [{**neighbour, "memory": "auto"}]
    )[1]
    assert "another model" in subject.planned([Edit({"concurrency": 4})])


@pytest.mark.parametrize(("nvlink", "is_tried"), [(-1, True), (0, False)])
def test_peer_to_peer_is_forced_on_only_over_nvlink(nvlink, is_tried):
    entry = {"model": M + "Qwen3-8B", "gpus": [0, 1], "p2p": False}
    assert ("p2p True" in listing(subject_of(entry, cards(V100, V100, nvlink=nvlink))[1])[0]) == is_tried


def test_a_trial_listens_where_no_client_looks():
    subject = subject_of({**GGUF, "listen": "0.0.0.0", "ignore": "exposure", "state": "on_demand"}, cards(RTX3090))[1]
    assert " --host 127.0.0.1 --port 27000 " in " ".join(subject.argv(subject.current.model))


@pytest.mark.parametrize(
    ("typed", "args"),
    [
        (None, {"threads": 2}),
        ({"t": 64, "-tb": 64, "temp": 0.5}, {"temp": 0.5, "threads": 2}),
        ("-t 64 --chat-template-kwargs '{\"a\": 1}'", "--chat-template-kwargs '{\"a\": 1}' --threads 2"),
        (["--no-mmap", "--threads=64"], "--no-mmap --threads 2"),
    ],
)
def test_the_other_args_stay_however_they_were_typed(typed, args):
    edit = Edit(flags={"--threads": 2, "--threads-batch": None})
    assert edited_keys({"args": typed}, [edit], ENGINES["llama_cpp"].flags) == {"args": args}


@pytest.mark.parametrize(
    ("deployed", "listed", "words"),
    [({}, {"context": 2048}, "Run site.yml first"), ({"state": "stopped"}, {}, "does not serve"),
     ({"task": "embedding"}, {}, "models that write text")],
)  # fmt: skip
def test_only_a_deployed_model_that_writes_is_tuned(deployed, listed, words):
    lab = subject_of(GGUF, cards(RTX3090))[0]
    lab.apply([{"name": "m", **GGUF, **deployed}])
    with pytest.raises(Refusal, match=words):
        taken_up(lab, [{"name": "m", **GGUF, **deployed, **listed}])
