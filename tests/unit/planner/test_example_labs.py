"""The four reference labs, from their example inventories."""

import json

import pytest
from planning import Lab, example
from simulation.hardware import A6000, GIB, LABS, R535, V100_16, cards


def mixed(**options):
    return Lab(LABS["mixed"]).plan({**example("mixed"), "llm_api_key": "k", **options})


def test_mixed_is_accepted_as_written():
    plan = mixed()
    assert plan.ok
    assert (plan.cards("coder"), plan.cards("chat")) == ([0], [1, 2])
    assert (plan["coder"]["variant"], plan["chat"]["variant"]) == ("cuda12", "stock")
    assert plan["coder"]["after"] == plan["chat"]["after"] == []
    assert {model["env"]["CUDA_DEVICE_ORDER"] for model in plan.models.values()} == {"PCI_BUS_ID"}
    assert plan.flag("--gpu-memory-utilization", "chat") == "0.85"
    assert json.loads(plan.flag("--limit-mm-per-prompt", "chat")) == {"image": 30, "video": 0}
    assert plan["chat"]["memory"]["kv_cache"] == pytest.approx(5.5 * GIB, rel=0.02)
    assert [plan.flag(f"--{name}", "coder") for name in ("ctx-size", "cache-type-v", "load-mode")] == [
        "150000",
        "q4_0",
        "none",
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_mixed_is_placed_the_same_without_gpus(order):
    models = [{key: value for key, value in model.items() if key != "gpus"} for model in example("mixed")["llm_models"]]
    plan = mixed(llm_models=models[::order])
    assert (plan.cards("coder"), plan.cards("chat")) == ([0], [1, 2])


def test_busy_refuses_a_share_that_is_not_free():
    inventory = example("busy")
    inventory["llm_models"][0]["args"] = "--gpu-memory-utilization 0.95"
    message = Lab(LABS["busy"]).stranger(0, 15.5).plan(inventory).refusal("memory")
    for fact in ("card 0", "python3 (pid 4242) holds 15.50 GiB", "at most 0.66"):
        assert fact in message


def test_busy_gets_a_share_that_is_free():
    plan = Lab(LABS["busy"]).stranger(0, 15.5).plan(example("busy"))
    assert 0.6 <= float(plan.flag("--gpu-memory-utilization", "r1")) <= 31.44 / 47.38


@pytest.mark.parametrize("busy", range(4))
def test_busy_variant_takes_an_empty_card(busy):
    plan = Lab(cards(*[A6000] * 4)).stranger(busy, 15.5).plan("model: /srv/models/gpt-oss-20b")
    assert len(plan.cards()) == 1 and plan.cards() != [busy]


def test_volta_runs_the_fork_in_float16():
    model = Lab(cards(V100_16)).plan("model: /srv/models/granite-4.1-8b-4bit")["m"]
    assert (model["variant"], model["dtype"], model["cuda"]) == ("sm70", "float16", "12.8")
    assert model["context"] >= 8192 and "FLASH_ATTN_V100" in model["argv"]


def test_volta_turns_broken_p2p_off_both_ways_and_leaves_nvlink_alone():
    assert "--p2p-fallback" in Lab(LABS["volta"]).plan(example("volta"))["granite"]["unit"]
    broken = Lab(LABS["volta"]).plan([{**example("volta")["llm_models"][0], "p2p": False}])["granite"]
    assert broken["env"]["NCCL_P2P_DISABLE"] == "1" and "--disable-custom-all-reduce" in broken["argv"]
    healthy = Lab(cards(V100_16, V100_16, nvlink=1)).plan("{model: /srv/models/granite-4.1-8b-4bit, gpus: [0, 1]}")["m"]
    assert "NCCL_P2P_DISABLE" not in healthy["env"] and "--disable-custom-all-reduce" not in healthy["argv"]


@pytest.fixture
def dgx():
    return Lab(LABS["offline"], R535, glibc="2.31", systemd=245, fabric_manager="active")


def test_offline_plans_float32_on_enough_cards(dgx):
    plan = dgx.plan(example("offline"))
    assert (plan["gemma"]["dtype"], plan["gemma"]["variant"], len(plan.cards("gemma"))) == ("float32", "stock-sm70", 8)
    assert "GGUF" in plan.warnings("dtype")
    assert plan.cards("gemma-small") == [10] and 10 not in plan.cards("gemma")
    assert "After=nvidia-fabricmanager.service" in plan["gemma"]["unit"]


def test_offline_refuses_float16_with_the_reason(dgx):
    message = dgx.plan("{model: /srv/models/gemma-3-27b-it, dtype: half}").refusal("dtype")
    assert "overflows" in message and "float32" in message


def test_offline_has_no_safe_type_for_the_small_gemma(dgx):
    message = dgx.plan("{model: /srv/models/gemma-3-1b-it, gpus: [10]}").refusal("dtype")
    assert "256-wide heads" in message and "engine: llama_cpp" in message
