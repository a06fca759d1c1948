"""What the vLLM variants need at run time, on hosts with no CUDA toolkit."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import GIB, H100, R535, R580, RTX3090, RTX4090, RTX5090, T4, V100, cards

M = "/srv/models/"
SMALL, HYBRID = {"model": M + "Qwen3-0.6B"}, {"model": M + "Qwen3.6-27B-AWQ"}
R570, R575 = "570.133.20", "575.57.08"


def value(plan, flag):
    return plan.flag(flag) if flag in plan["m"]["argv"] else None


def said(plan):
    return " ".join(problem["message"] for problem in plan.problems)


@pytest.mark.parametrize(
    ("kind", "driver", "cache", "backend"),
    [
        (T4, R535, None, "TRITON_ATTN"),
        (T4, R580, None, None),
        (RTX3090, R535, None, None),
        (RTX4090, R580, None, None),
        (RTX4090, R580, "fp8", "TRITON_ATTN"),
        (RTX5090, R580, "fp8", "TRITON_ATTN"),
        (H100, R580, "fp8", None),
        (H100, R580, "fp8_e5m2", "TRITON_ATTN"),
        (V100, R580, "fp8", "FLASH_ATTN_V100"),
    ],
)
def test_triton_stands_in_where_vllm_would_compile_flashinfer(kind, driver, cache, backend):
    lab, spec = Lab(cards(kind), driver), {**SMALL, **({"kv_cache_dtype": cache} if cache else {})}
    plan = lab.plan(spec)
    assert value(plan, "--attention-backend") == backend and "nvcc" not in said(plan)
    lab.apply(spec)
    assert not lab.plan(spec).changes.summary


@pytest.mark.parametrize(("kind", "backend"), [(H100, "triton"), (RTX5090, "triton"), (RTX4090, None)])
def test_and_for_linear_attention(kind, backend):
    assert value(Lab(cards(kind, kind)).plan(HYBRID), "--gdn-prefill-backend") == backend


@pytest.mark.parametrize("spec", [{"kv_cache_dtype": "fp8"}, {"args": "--attention-backend FLASHINFER"}])
def test_where_only_flashinfer_will_do_the_plan_asks_for_a_toolkit(spec):
    lab = Lab(cards(RTX3090))
    assert "CUDA 13.0 toolkit as `CUDA_HOME`" in said(lab.plan({**SMALL, **spec}))
    assert not said(lab.plan({**SMALL, **spec, "env": {"CUDA_HOME": "/usr/local/cuda"}}))


def test_the_users_own_backend_or_toolkit_wins():
    lab = Lab(cards(T4), R535)
    assert lab.plan({**SMALL, "args": "--attention-backend FLEX_ATTENTION"})["m"]["argv"].count("TRITON_ATTN") == 0
    assert value(lab.plan({**SMALL, "env": {"CUDA_HOME": "/usr/local/cuda"}}), "--attention-backend") is None


@pytest.mark.parametrize(
    ("kind", "driver", "model", "outcome"),
    [
        (H100, R570, "experts", "error"),
        (H100, R570, "Qwen3.6-27B-AWQ", "warning"),
        (RTX5090, R570, "Qwen3-0.6B", "warning"),
        (H100, R570, "Qwen3-0.6B", None),
        (H100, R575, "experts", None),
        (RTX4090, R535, "experts", None),
    ],
)
def test_ptx_needs_a_driver_as_new_as_its_compiler(kind, driver, model, outcome):
    experts = models.quantized({**models.QWEN3_8B, "num_experts": 8, "moe_intermediate_size": 768}, "awq")
    plan = Lab(cards(kind), driver).add_model("experts", experts, 6 * GIB).plan({"model": M + model})
    assert [problem["severity"] for problem in plan.problems if problem["check"] == "driver"] == [outcome] * bool(
        outcome
    )


@pytest.mark.parametrize(("width", "backend"), [(128, "FLASH_ATTN_V100"), (96, None)])
def test_the_forks_attention_is_named_only_for_heads_that_it_takes(width, backend):
    lab = Lab(cards(V100)).add_model("x", {**models.QWEN3_SMALL, "head_dim": width}, 2 * GIB)
    assert value(lab.plan({"model": M + "x"}), "--attention-backend") == backend


@pytest.mark.parametrize(("driver", "warned"), [(R535, True), (R570, False)])
def test_the_fork_wants_a_driver_for_its_own_cuda(driver, warned):
    plan = Lab(cards(V100), driver).plan(SMALL)
    assert plan.ok and ("ask for driver 570" in said(plan)) == warned


def test_the_ranks_of_one_host_meet_on_loopback_which_the_address_filter_lets_through():
    plan = Lab(cards(RTX3090, RTX3090)).plan({**SMALL, "gpu_count": 2}, llm_allow_from=["192.0.2.9"])
    assert [plan["m"]["env"][f"{library}_SOCKET_IFNAME"] for library in ("NCCL", "GLOO")] == ["lo", "lo"]
