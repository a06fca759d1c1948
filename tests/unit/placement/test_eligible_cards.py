"""Which cards and which variant can run a model, given the cards' state and the driver."""

import pytest
from planning import Lab
from simulation.hardware import H100, P40, P100, R535, RTX2080TI, RTX3090, V100, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"
GGUF = M + "Llama-8B-Q4_K_M.gguf"


def test_a_model_goes_to_the_card_that_can_run_it():
    plan = Lab(cards(RTX2080TI, RTX3090)).plan({"model": M + "gpt-oss-20b"})
    assert (plan.cards(), plan["m"]["dtype"]) == ([1], "bfloat16")


@pytest.mark.parametrize("kind", [P40, P100])
def test_pascal_gets_llama_cpp_with_cuda_12_and_never_vllm(kind):
    model = Lab(cards(kind)).plan({"model": SMALL})["m"]
    assert (model["engine"], model["cuda"]) == ("llama_cpp", "12.9")
    assert "llama_cpp" in Lab(cards(kind)).plan({"model": SMALL, "engine": "vllm"}).refusal("engine")


@pytest.mark.parametrize("state", ["mismatch", "not_loaded", "broken"])
def test_a_driver_that_is_out_of_order_is_never_a_cpu_host(state):
    lab = Lab()
    lab.driver = {"state": state, "version": "545.23.08", "library_version": "545.29.06"}
    message = lab.plan({"model": GGUF}).refusal("driver")
    assert state != "mismatch" or ("545.23.08" in message and "545.29.06" in message)
    assert lab.plan({"model": GGUF, "gpus": "cpu"}).ok


def test_cards_without_a_driver_are_not_a_cpu_host():
    lab = Lab(cards(V100, state="lost"))
    lab.driver = {"state": "absent", "version": None}
    assert "no driver" in lab.plan({"model": GGUF}).refusal("driver")


def test_the_variant_follows_the_driver():
    assert Lab(cards(RTX3090), R535).plan({"model": SMALL})["m"]["variant"] == "stock-cu12"
    assert "580" in Lab(cards(RTX3090), R535).plan({"model": SMALL, "variant": "stock"}).refusal("driver")
    assert "525" in Lab(cards(V100), "470.256.02").plan({"model": SMALL}).refusal("driver")
    assert Lab(cards(RTX3090)).plan({"model": GGUF})["m"]["variant"] == "cuda13"
    assert Lab(cards(RTX3090, P40)).plan({"model": GGUF, "gpus": [0]})["m"]["variant"] == "cuda12"


def test_a_dead_card_is_named_and_blocks_no_other():
    host = cards(RTX3090, RTX3090)
    lab = Lab([host[0]._replace(state="lost"), host[1]])
    assert lab.plan({"model": SMALL}).cards() == [1] and host[0].uuid in lab.plan({"model": SMALL}).warnings("cards")
    assert "other cards too" in lab.plan({"model": SMALL}, llm_device_filter=False).warnings("cards")
    assert "is lost" in lab.plan({"model": SMALL, "gpus": [0]}).refusal("cards")


def test_a_card_in_mig_mode_is_not_a_whole_card():
    assert "MIG" in Lab(cards(H100, state="mig")).plan({"model": SMALL}).refusal("cards")
