"""How vLLM splits a model over several cards."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import A100, A6000, GIB, RTX3090, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"


def test_heads_that_do_not_divide():
    lab, spec = Lab(cards(*[RTX3090] * 3)), {"model": M + "Llama-2-13B"}
    assert lab.plan(spec).flag("--tensor-parallel-size") == "2"
    piped = lab.plan({**spec, "gpu_count": 3})
    assert (piped.flag("--tensor-parallel-size"), piped.flag("--pipeline-parallel-size")) == ("1", "3")
    message = lab.plan({**spec, "args": "-tp 3"}).refusal("parallelism")
    assert "40 attention heads" in message and "1, 2, 4 and 8" in message


@pytest.mark.parametrize(
    ("config", "size", "reason"),
    [
        ({**models.LLAMA_8B, "num_attention_heads": 40, "num_key_value_heads": 10}, 4, "10 key-value heads"),
        (models.quantized({**models.LLAMA_8B, "intermediate_size": 18944}, **models.AWQ), 8, "quantization groups"),
        (models.quantized(models.QWEN36_MOE, **models.AWQ), 8, "quantization groups"),
    ],
)
def test_other_things_that_do_not_divide(config, size, reason):
    lab = Lab(cards(*[A100] * 8)).add_model("x", config, 9 * GIB)
    assert reason in lab.plan({"model": M + "x", "args": {"tp": size}}).refusal("parallelism")
    assert lab.plan({"model": M + "x", "gpu_count": size}).flag("--pipeline-parallel-size") == "2"


def test_key_value_heads_may_be_fewer_than_cards():
    assert Lab(cards(*[A100] * 8)).plan({"model": M + "Qwen3.6-35B-A3B", "args": "-tp 8"}).ok


@pytest.mark.parametrize(
    ("kind", "p2p", "off"),
    [(RTX3090, "auto", True), (A6000, "auto", False), (A6000, False, True), (RTX3090, True, False)],
)
def test_p2p_is_off_where_it_is_absent_or_unwanted(kind, p2p, off):
    model = Lab(cards(kind, kind)).plan({"model": SMALL, "gpu_count": 2, "p2p": p2p})["m"]
    assert ("NCCL_P2P_DISABLE" in model["env"], "--disable-custom-all-reduce" in model["argv"]) == (off, off)
