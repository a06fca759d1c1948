"""Which dtype, quantization and type of cache each card and variant can take."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import GIB, H100, RTX3090, RTX4090, T4, V100, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"
GGUF = M + "Llama-8B-Q4_K_M.gguf"


@pytest.mark.parametrize("kind", [V100, T4])
def test_no_bfloat16_before_ampere(kind):
    assert Lab(cards(kind)).plan({"model": SMALL}).flag("--dtype") == "float16"
    assert "8.0" in Lab(cards(kind)).plan({"model": SMALL, "dtype": "bf16"}).refusal("dtype")


@pytest.mark.parametrize("family", ["gemma2", "gemma3_text", "glm4", "plamo2"])
def test_families_that_overflow_in_float16(family):
    def plan(kind, config=models.QWEN3_8B, **spec):
        lab = Lab(cards(kind)).add_model("x", {**config, "model_type": family}, 8 * GIB)
        return lab.plan({"model": M + "x", **spec})

    assert (plan(RTX3090)["m"]["dtype"], plan(V100)["m"]["dtype"]) == ("bfloat16", "float32")
    assert plan(V100)["m"]["memory"]["weights"] == pytest.approx(2 * plan(RTX3090)["m"]["memory"]["weights"])
    plan(RTX3090, dtype="float16").refusal("dtype")
    plan(T4).refusal("memory")
    assert "float32" in plan(V100, models.quantized(models.QWEN3_8B, **models.AWQ)).refusal("dtype")


def test_awq_on_volta_takes_the_fork_and_stock_says_why_not():
    lab, spec = Lab(cards(V100, V100)), {"model": M + "Qwen2.5-32B-AWQ"}
    assert lab.plan(spec)["m"]["variant"] == "sm70"
    message = lab.plan({**spec, "variant": "stock-sm70"}).refusal("quantization")
    assert "awq" in message and "7.5" in message


def test_the_method_comes_from_the_config_and_not_the_name():
    lab = Lab(cards(V100)).add_model("W4A16-AWQ", models.int4(models.QWEN3_8B, group=64), 6 * GIB)
    assert "compressed-tensors int4, by its own files, in groups of 64" in lab.plan(
        {"model": M + "W4A16-AWQ"}
    ).warnings("quantization")


@pytest.mark.parametrize(
    ("kind", "model", "variant"),
    [(RTX3090, "Qwen3-8B-FP8", "stock"), (T4, "Qwen3-8B-FP8", "stock"), (V100, "Qwen3-8B-FP8", "sm70")],
)
def test_fp8_weights_are_not_refused(kind, model, variant):
    assert Lab(cards(kind)).plan({"model": M + model})["m"]["variant"] == variant


def test_a_method_that_new_releases_dropped_takes_an_older_variant():
    lab = Lab(cards(RTX3090)).add_model("x", models.quantized(models.QWEN3_8B, "bitsandbytes"), 6 * GIB)
    assert lab.plan({"model": M + "x"})["m"]["variant"] == "stock-cu12"


def test_mxfp4_needs_ampere():
    assert "mxfp4" in Lab(cards(T4, T4)).plan({"model": M + "gpt-oss-20b"}).refusal("quantization")


@pytest.mark.parametrize(
    ("kind", "backend", "ok"),
    [(T4, None, False), (RTX3090, None, True), (RTX3090, "TRITON_ATTN", False), (RTX3090, "FLASH_ATTN", False),
     (RTX4090, "TRITON_ATTN", True), (H100, "FLASH_ATTN", True), (V100, None, True)],
)  # fmt: skip
def test_an_fp8_cache_by_card_and_backend(kind, backend, ok):
    args = {"attention-backend": backend} if backend else {}
    plan = Lab(cards(kind)).plan({"model": SMALL, "kv_cache_dtype": "fp8", "args": args})
    if ok:
        assert plan.flag("--kv-cache-dtype") == ("fp8_e4m3" if kind == V100 else "fp8")
    else:
        assert "With a 16-bit cache, a context of 40960 fits" in plan.refusal("dtype")


def test_a_quantized_v_cache_needs_flash_attention():
    lab = Lab(cards(RTX3090))
    assert lab.plan({"model": GGUF, "args": "-ctk q8_0 -ctv q8_0"}).flag("--flash-attn") == "on"
    assert "flash attention" in lab.plan({"model": GGUF, "kv_cache_dtype": "q8_0", "args": "-fa off"}).refusal("dtype")
    assert lab.plan({"model": GGUF, "args": "-ctk q8_0 -fa off"}).ok
