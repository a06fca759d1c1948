"""The estimates against start-up logs of real servers. docs/measurements.md sums them up.

Where a log does not name its model, the model is inferred from its shape, and settings that it does not show are taken
to be the defaults. A log is left out if neither can be worked out, or if the plan does not know its cache layout.

The logs are from vLLM issue 12529 (Qwen 1.5B), mellea pull request 416 (Qwen3-0.6B), club-3090 issues 104 and 142 (27B
on two 3090s), myoceane.fr (gpt-oss-20b) and vLLM issue 10517 (Llama 8B). Those of the 27B on one 3090 and of Qwen 7B
have not been traced. The two misses are from vLLM pull request 10511. They report 1.8 and 3.6 GiB outside PyTorch,
where the others report less than 0.5 GiB. For the second, the logged figure is the budget minus its other parts.
"""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import A100, GIB, R535, RTX3090, T4, V100_16, Kind, cards
from simulation.models import AWQ, LLAMA_8B, QWEN3_SMALL, QWEN36, dense, quantized

M = "/srv/models/"
QWEN_1_5B = dense("qwen2", "Qwen2ForCausalLM", 28, 1536, 8960, 12, 2, 151936, 32768)
QWEN_7B = quantized(dense("qwen2", "Qwen2ForCausalLM", 28, 3584, 18944, 28, 4, 152064, 32768), **AWQ)
QWEN_235B = quantized(
    dense("qwen3_moe", "Qwen3MoeForCausalLM", 94, 4096, 12288, 64, 4, 151936, 40960, head_dim=128), "fp8"
)
QWEN_27B = quantized(QWEN36, **AWQ)
MTP = {"speculative-config": {"method": "mtp", "num_speculative_tokens": 3}}


def estimate(kind, count, config, weights_gib, *, driver=R535, **spec):
    lab = Lab(cards(*[kind] * count), driver).add_model("x", config, int(weights_gib * GIB))
    return lab.plan({"model": M + "x", "gpu_count": count, "ignore": ["memory", "dtype"], **spec})["m"]["memory"]


@pytest.mark.parametrize(
    ("kind", "count", "config", "spec", "cache_gib", "tokens"),
    [
        (T4, 1, QWEN_1_5B, {"context": 2000}, 2.20, 82368),
        (A100, 1, QWEN3_SMALL, {"context": 8192}, 61.84, 578944),
        (A100, 4, QWEN_235B, {"context": 40960}, 8.11, 178880),
        (RTX3090, 2, QWEN_27B, {"context": 262144, "kv_cache_dtype": "fp8", "args": MTP}, 11.05, 623873),
        (V100_16, 4, QWEN_27B, {"context": 8192}, 5.35, 215401),
        (T4, 1, QWEN_7B, {"context": 4096}, 5.73, 107344),
        (RTX3090, 1, LLAMA_8B, {"context": 29000}, 2.89, 23648),
    ],
)
def test_cache_bytes_are_within_two_percent_of_the_logs(kind, count, config, spec, cache_gib, tokens):
    logged = cache_gib * GIB / tokens * spec["context"]
    assert estimate(kind, count, config, 10, **spec)["kv_cache"] == pytest.approx(logged, rel=0.02)


def free(total_gib, share, count, config, weights_gib, **spec):
    """What the plan expects to be left for the cache, in GiB."""
    kind = Kind("card", "8.6", round(total_gib * 1024), 0)
    memory = estimate(
        kind, count, config, weights_gib, **{**spec, "args": {**spec.get("args", {}), "gpu-memory-utilization": share}}
    )
    return (memory["budget"] - memory["weights"] - memory["overhead"]) / GIB


OLD_DEFAULT = {"concurrency": 256}
UNCHUNKED = {"args": {"enable-chunked-prefill": False}, **OLD_DEFAULT}
LOGS = {
    "Qwen 1.5B": (2.20, (7.75, 0.90, 1, QWEN_1_5B, 3.34), {"context": 2000, **OLD_DEFAULT}),
    "Qwen3-0.6B": (61.84, (79.19, 0.80, 1, QWEN3_SMALL, 1.12), {"context": 8192, **OLD_DEFAULT}),
    "27B on two 3090s": (11.06, (23.56, 0.92, 2, QWEN_27B, 17.69), {"context": 262144, "args": MTP}),
    "gpt-oss-20b": (36.56, (79.15, 0.65, 1, quantized(models.GPT_OSS, "mxfp4"), 13.72), {"context": 131072}),
    "27B on one 3090": (7.08, (23.56, 0.972, 1, QWEN_27B, 14.26 + 0.56), {"context": 131072}),  # and an unused MTP head
    "Qwen 7B, eager": (5.73, (14.56, 0.85, 1, QWEN_7B, 5.29), {"context": 4096, "args": {"enforce-eager": True}}),
    "Llama 8B at 20000": (3.81, (23.58, 0.90, 1, LLAMA_8B, 14.99), {"context": 20000, **UNCHUNKED}),
    "Llama 8B at 29000": (2.89, (23.58, 0.90, 1, LLAMA_8B, 14.99), {"context": 29000, **UNCHUNKED}),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_room_for_the_cache_is_close_to_the_logs_and_on_the_safe_side(name):
    logged, setting, spec = LOGS[name]
    assert logged - 2 <= free(*setting, **spec) <= logged + 0.3


@pytest.mark.parametrize(("count", "logged", "miss"), [(1, 53.29, 0.9), (2, 71.30 - 7.48 - 3.58 - 1.26, 2.3)])
def test_the_documented_misses_are_as_large_as_the_docs_say(count, logged, miss):
    assert free(79.22, 0.90, count, LLAMA_8B, 14.96, context=8192, **OLD_DEFAULT) - logged == pytest.approx(
        miss, abs=0.06
    )


def cache(name, count=1, **spec):
    plan = Lab(cards(*[A100] * count)).plan({"model": M + name, "gpu_count": count, "context": 32768, **spec})
    return plan["m"]["memory"]["kv_cache"]


def test_heads_are_copied_once_each_card_has_one():
    config = {**LLAMA_8B, "num_key_value_heads": 2}
    one, two, four = (estimate(A100, count, config, 10, context=8192)["kv_cache"] for count in (1, 2, 4))
    assert one == 2 * two == 2 * four == 32 * 2 * 2 * 128 * 2 * 8192


def test_a_latent_cache_is_not_split_by_tensor():
    assert cache("DeepSeek-V2-Lite") == cache("DeepSeek-V2-Lite", 2) == 27 * 576 * 2 * 32768


def test_a_window_stops_growing():
    layer = 2 * 8 * 64 * 2
    assert cache("gpt-oss-20b", context=65536) - cache("gpt-oss-20b") == 12 * layer * 32768
    assert cache("gpt-oss-20b") == 12 * layer * (32768 + (128 + 2 * 4096 + 64))


def test_a_window_that_is_switched_off_does_not_count():
    assert cache("Qwen2.5-32B-AWQ") == 64 * 2 * 8 * 128 * 2 * 32768


def test_the_cache_type_sets_the_width():
    assert cache("Qwen3-8B", dtype="float32") == 2 * cache("Qwen3-8B") == 4 * cache("Qwen3-8B", kv_cache_dtype="fp8")


def weights(name, **spec):
    lab = Lab(cards(A100))
    lab.named = {"/srv/draft": GIB}
    return lab.plan({"model": M + name, "context": 1024, **spec})["m"]["memory"]["weights"]


def test_only_what_is_loaded_counts():
    plain = weights("Qwen3.6-27B-AWQ")
    assert plain == pytest.approx(19.78 * GIB, rel=0.01)
    assert weights("Qwen3.6-27B-AWQ", args=MTP) - plain == 600_000_000
    assert plain - weights("Qwen3.6-27B-AWQ", args="--language-model-only") == 880_000_000
    assert plain - weights("Qwen3.6-27B-AWQ", args="--cpu-offload-gb 2") == 2 * GIB
    assert weights("Qwen3.6-27B-AWQ", args={"speculative-config": {"model": "/srv/draft"}}) - plain == GIB
    assert weights("Qwen3.6-35B-A3B") == pytest.approx(71903645408 - 600_000_000, rel=0.001)  # every expert


def test_llama_cpp_counts_only_offloaded_layers():
    name = "Llama-8B-Q4_K_M.gguf"
    assert weights(name, args="-ngl 0") == 0 < weights(name, args="-ngl 17") < 0.6 * weights(name)
    assert weights(name, args="-md /srv/draft") - weights(name) == GIB
    assert cache(name, args="-ngl 17") == cache(name) / 2 and cache(name, args="-nkvo") == 0


def test_an_unknown_architecture_is_a_warning_with_a_cautious_estimate():
    config = {**LLAMA_8B, "architectures": ["FutureForCausalLM"], "layer_types": ["novel"] * 32}
    plan = Lab(cards(A100)).add_model("x", config, 9 * GIB).plan({"model": M + "x", "context": 32768})
    assert "FutureForCausalLM" in plan.warnings("weights")
    assert plan["m"]["memory"]["kv_cache"] == cache("DeepSeek-R1-Distill-Llama-8B")
