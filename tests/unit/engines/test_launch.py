"""The flags, variables and time limits that each engine is started with."""

import pytest
from planning import Lab
from simulation.hardware import A100, RTX3090, RTX5090, V100, cards

M = "/srv/models/"
GGUF = M + "Llama-8B-Q4_K_M.gguf"
SMALL = M + "Qwen3-0.6B"


@pytest.mark.parametrize("model", [GGUF, SMALL])
def test_every_engine_gets_bus_order_and_no_uuid_or_index(model):
    planned = Lab(cards(RTX5090, RTX5090)).plan({"model": model, "gpus": [1]})["m"]
    assert planned["env"]["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID" and "CUDA_VISIBLE_DEVICES" not in planned["unit"]
    assert f"--card={planned['gpus'][0]}" in planned["unit"]


def test_vllm_finds_its_compilers_needs_no_nvcc_and_has_time_to_start():
    plan = Lab(cards(A100)).plan({"model": M + "Qwen2.5-32B-AWQ"})
    model = plan["m"]
    assert model["env"]["PATH"].startswith(model["argv"][0].removesuffix("/vllm") + ":")
    assert model["env"]["VLLM_USE_FLASHINFER_SAMPLER"] == "0"
    assert int(model["unit"].partition("TimeoutStartSec=")[2].split()[0]) >= 600
    assert "/gcc-" in plan.plan.models[0].jobs[0].inputs["conda.txt"]


def test_llama_cpp_cannot_fall_back_to_the_cpu():
    plan = Lab(cards(RTX3090)).plan({"model": GGUF})
    assert plan.flag("--device") == "CUDA0" and "After=gpulab-cards.service" in plan["m"]["unit"]


def test_settings_that_do_nothing_are_warned_about():
    env = {"VLLM_ATTENTION_BACKEND": "FLASH_ATTN", "VLLM_LOGING_LEVEL": "DEBUG", "VLLM_LOGGING_LEVEL": "DEBUG"}
    warnings = Lab(cards(RTX3090)).plan({"model": SMALL, "env": env, "args": "--swap-space 4"}).warnings("engine")
    for words in ("ignores `VLLM_ATTENTION_BACKEND`", "Did you mean `VLLM_LOGGING_LEVEL`", "no flag `--swap-space`"):
        assert words in warnings
    assert "ignores `VLLM_LOGGING_LEVEL`" not in warnings
    assert "never run on a card" in Lab(cards(V100)).plan({"model": SMALL}).warnings("engine")


def test_a_start_of_ten_minutes_is_within_every_limit():
    model = Lab(cards(V100, V100)).plan({"model": "/srv/models/granite-4.1-8b-4bit", "gpus": [0, 1]})["m"]
    limit = int(model["env"]["VLLM_ENGINE_READY_TIMEOUT_S"])
    assert limit >= 1800 and f"--timeout={limit}" in model["unit"] and f"TimeoutStartSec={limit + 60}" in model["unit"]
