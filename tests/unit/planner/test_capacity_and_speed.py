"""What the plan says a model will do: its capacity, its RAM, its share of a card, and its speed."""

import runpy

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._placement import speed
from labs import entry
from planning import ROOT, Lab
from simulation.hardware import A100, B200, GIB, P40, RTX3090, RTX4090, cards

FIT = runpy.run_path(str(ROOT / "tools/fit_speeds.py"))
CHAT, GGUF = entry("m", "Qwen3-8B"), entry("m", "Llama-8B-Q4_K_M.gguf")
VECTORS = entry("vectors", "Qwen3-0.6B", task="embedding")


def test_the_cache_of_vllm_holds_what_its_budget_leaves():
    model = Lab(cards(RTX3090)).plan([{**CHAT, "context": 8192}])["m"]
    per_token, memory = 36 * 8 * 128 * 2 * 2, model["memory"]
    tokens = (memory["budget"] - memory["weights"] - memory["overhead"]) / per_token
    assert model["capacity"] == {"cache_tokens": pytest.approx(tokens, rel=0.01), "requests": tokens // 8192}


def test_that_of_llama_cpp_holds_each_of_its_slots():
    plan = Lab(cards(RTX3090)).plan([{**GGUF, "context": 4096, "concurrency": 4}])
    assert plan["m"]["capacity"] == {"cache_tokens": 16384, "requests": 4} and not plan.problems


def test_a_concurrency_beyond_the_cache_is_warned_of_with_both_numbers():
    plan = Lab(cards(RTX3090)).plan([{**CHAT, "context": 8192, "concurrency": 25}])
    assert f"is 25, and its cache holds {plan['m']['capacity']['requests']} requests" in plan.warnings("memory")
    assert not Lab(cards(A100)).plan([{**CHAT, "context": 8192, "concurrency": 25}]).problems


def test_the_sum_of_ram_refuses_a_newcomer_and_only_warns_of_models_that_serve():
    offloaded = {**GGUF, "context": 2048, "args": "-ngl 1"}
    pair = [offloaded, {**offloaded, "name": "new"}]
    lab = Lab(cards(RTX3090), ram=9 * GIB)
    assert lab.apply(pair[:1])["m"]["ram"] > 4 * GIB
    assert "Together, m and new keep" in lab.plan(pair).refusal("host")
    lab.machine["ram"] = 64 * GIB
    lab.apply(pair)
    lab.machine["ram"] = 9 * GIB
    assert lab.plan(pair).ok and "Together, m and new keep" in lab.plan(pair).warnings("host")


def test_an_embedding_model_takes_what_it_can_use_and_the_chat_model_the_rest():
    plan = Lab(cards(A100)).plan([CHAT, VECTORS])
    assert plan["vectors"]["memory"]["budget"] < 6 * GIB and plan["m"]["memory"]["budget"] > 68 * GIB


def test_deployed_budgets_stay_until_they_are_refreshed():
    lab = Lab(cards(A100))
    before = lab.apply([CHAT, VECTORS, {**CHAT, "name": "other"}])["m"]["memory"]["budget"]
    lab.apply([CHAT, VECTORS])
    assert lab.plan([CHAT, VECTORS])["m"]["memory"]["budget"] == before
    assert lab.plan([CHAT, VECTORS], llm_refresh="m")["m"]["memory"]["budget"] > 1.5 * before


def test_the_constants_are_those_of_the_fit():
    assert pytest.approx(FIT["fit"](FIT["figures"]("llama.cpp")), abs=1e-4) == speed.COEFFICIENTS


def test_the_range_holds_four_in_five_figures_of_cards_left_out_of_the_fit():
    unseen = FIT["left_out_ratios"](FIT["figures"]("llama.cpp"))
    vllm = [FIT["ratio"](row, speed.COEFFICIENTS) for row in FIT["figures"]("vllm")]
    for ratios in (unseen, vllm):
        assert ratios and sum(speed.LOW <= ratio <= speed.HIGH for ratio in ratios) >= 0.8 * len(ratios)


def test_a_faster_card_gets_a_higher_range():
    slow, middle, fast = (Lab(cards(kind)).plan([GGUF])["m"]["speed"] for kind in (P40, RTX3090, RTX4090))
    assert slow["low"] < middle["low"] < fast["low"] < fast["high"]


@pytest.mark.parametrize(
    ("kinds", "model"), [([], GGUF), ([B200], GGUF), ([RTX3090], {**GGUF, "args": "-ngl 8"}), ([A100], VECTORS)]
)
def test_there_is_no_figure_for_what_nobody_has_published(kinds, model):
    assert Lab(cards(*kinds)).plan([model])[model["name"]]["speed"] is None


def test_assumed_cards_come_in_counts_and_kinds_of_ones_own():
    own = {"name": "L4", "memory": "22GiB", "compute_capability": 8.9}
    host = Lab().plan([CHAT], llm_assume_gpus=["16xV100-32GB", own], llm_assume_ram="256GiB").plan.host
    assert [card.capability for card in host.cards] == [*[(7, 0)] * 16, (8, 9)] and host.cpu.total == 256 * GIB


def test_the_assumed_driver_decides_the_variant_and_which_cards_run():
    assert Lab().plan([CHAT], llm_assume_gpus="3090", llm_assume_driver=570)["m"]["cuda"].startswith("12")
    assert "580 is the last" in Lab().plan([CHAT], llm_assume_gpus="V100-32GB", llm_assume_driver=590).refusal("cards")
