"""llama.cpp's ways of keeping tensors in RAM, and what its speculative head takes."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import GIB, MIB, RTX3060, RTX3090, cards

MOE, DENSE = {"model": "/srv/models/moe.gguf", "context": 8192}, "/srv/models/Llama-8B-Q4_K_M.gguf"


def with_experts(*kinds):
    """40 layers, each with 480 MiB of experts and 32 MiB of the rest."""
    tensors = {"token_embd.weight": 256 * MIB, "output.weight": 256 * MIB}
    for layer in range(40):
        tensors |= {f"blk.{layer}.ffn_{name}_exps.weight": 160 * MIB for name in ("up", "gate", "down")}
        tensors[f"blk.{layer}.attn_q.weight"] = 32 * MIB
    file = models.gguf_of("qwen3moe", {**models.LLAMA_GGUF, "block_count": 40}, tensors, {})
    return Lab(cards(*kinds)).add_files("moe.gguf", {"moe.gguf": file})


@pytest.mark.parametrize(
    ("args", "experts"),
    [
        ("--cpu-moe", 0),
        ("-ngl 99 -ot exps=CPU", 0),
        ("--n-cpu-moe 30", 30),
        ("-ot 'blk.[[:digit:]]+.ffn_[[:alpha:]]+_exps=CPU'", 0),
        (r"-ot 'blk\.([1-3][0-9])\.ffn_.*_exps\.=CPU'", 30),
        ("-ot '(up|gate)_exps=CPU' -ot 'blk.1[0-9].*down_exps=CPU'", 30),
        (r"-ot 'blk\.[0-4]\.=CUDA0,exps=CPU'", 15),
    ],
)
def test_patterns_are_matched_against_the_tensors_names(args, experts):
    lab = with_experts(RTX3060)
    assert lab.plan({**MOE, "args": args})["m"]["memory"]["weights"] == (256 + 40 * 32 + experts * 160) * MIB


@pytest.mark.parametrize(
    ("args", "check"),
    [
        ("-ot 'exps(=CPU'", "input"),
        ("-ot exps", "input"),
        ("-ot a{99999999999}=CPU", "input"),
        ("-ot exps=CUDA1", "cards"),
    ],
)
def test_an_override_that_cannot_work_is_refused(args, check):
    assert "override-tensor" in with_experts(RTX3090).plan({**MOE, "args": args}).refusal(check)


def test_what_stays_in_ram_must_fit_there():
    lab = with_experts(RTX3060)
    lab.machine["ram"] = 16 * GIB
    assert "of RAM" in lab.plan({**MOE, "args": "-ot exps=CPU"}).refusal("host")


@pytest.mark.parametrize("model", [DENSE, "/srv/models/Qwen3-8B"])
def test_dense_layers_can_stay_in_ram(model):
    spec = {"model": model, "engine": "llama_cpp", "context": 1024}
    whole, less = (
        Lab(cards(RTX3090)).plan({**spec, "args": a})["m"]["memory"]["weights"] for a in ("", "--n-cpu-ffn 24")
    )
    assert 0.2 * whole < less < 0.6 * whole


def test_with_fit_on_llama_cpp_places_the_layers_itself():
    lab, spec = with_experts(RTX3060), {"model": MOE["model"], "args": "--fit on"}
    plan = lab.apply(spec)
    assert plan.flag("--n-gpu-layers") is None and plan["m"]["context"] == 8192
    assert 10 * GIB < plan["m"]["memory"]["budget"] < 12 * GIB and not lab.plan(spec).changes.summary
    assert with_experts(RTX3060).plan({**MOE, "args": "--fit on -ngl 40"}).refusal("memory")  # it gives up then


def test_a_speculative_head_has_a_context_of_its_own():
    spec = {"model": "/srv/models/Qwen3.6-27B-Q4_K_M.gguf", "kv_cache_dtype": "q4_0", "args": "--spec-type draft-mtp"}
    with_head, without = (
        Lab(cards(RTX3090)).plan({**spec, "context": 200192, **more})
        for more in ({}, {"args": "-np 1", "speculation": "none"})
    )
    assert with_head["m"]["memory"]["kv_cache"] - without["m"]["memory"]["kv_cache"] > 200192 * 4 * 512 * 2
