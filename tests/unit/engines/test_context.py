"""Which context and how many sequences fit, by the model and the variant."""

import pytest
from planning import Lab
from simulation.hardware import A100, H100, RTX3090, V100, V100_16, cards

M = "/srv/models/"
GGUF = M + "Llama-8B-Q4_K_M.gguf"


def test_a_context_that_is_too_long_is_refused_with_one_that_fits():
    lab, spec = (
        Lab(cards(RTX3090)),
        {"model": M + "DeepSeek-R1-Distill-Llama-8B", "args": "--gpu-memory-utilization 0.9"},
    )
    message = lab.plan({**spec, "context": 100000}).refusal("memory")
    offered = int(message.partition("`context: ")[2].partition("`")[0])
    assert lab.plan({**spec, "context": offered}).flag("--max-num-batched-tokens") == "4096"
    assert not lab.plan({**spec, "context": offered}).problems
    assert "It lacks" in lab.plan({**spec, "context": offered + 512}).warnings("memory")


def test_a_context_beyond_the_models_own_is_refused_unless_it_is_stretched():
    lab, spec = Lab(cards(A100)), {"model": M + "Qwen3-8B", "context": 100000}
    assert "trained for 40960" in lab.plan(spec).refusal("engine")
    assert lab.plan({**spec, "args": {"hf-overrides": {"rope_scaling": {"factor": 4}}}}).ok
    assert "trained for 131072" in lab.plan({"model": GGUF, "context": 150000}).warnings("memory")


@pytest.mark.parametrize("host", [[V100], [V100_16, V100_16]])
def test_the_fork_needs_more_than_the_size_of_the_files(host):
    spec = {"model": M + "Qwen3.6-27B-AWQ", "context": 8192, "concurrency": 4, "args": "--gpu-memory-utilization 0.88"}
    assert "llama.cpp" in Lab(cards(*host)).plan(spec).refusal("memory")


@pytest.mark.parametrize(("host", "count"), [([V100] * 2, 2), ([V100_16] * 4, 4)])
def test_the_fork_fits_where_it_has_been_seen_to(host, count):
    assert len(Lab(cards(*host)).plan({"model": M + "Qwen3.6-27B-AWQ", "context": 8192}).cards()) == count


def test_a_hybrid_model_needs_a_state_for_each_sequence():
    lab = Lab(cards(H100))
    assert lab.plan({"model": M + "Qwen3.6-27B"}).flag("--max-num-seqs") == "16"
    lab.plan({"model": M + "Qwen3.6-27B", "concurrency": 1024}).refusal("memory")
