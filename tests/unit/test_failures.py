"""Failures that people have reported, each for its whole kind. Those about files are in test_model_files.py."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import (
    A100,
    A6000,
    GIB,
    H100,
    P40,
    P100,
    R535,
    RTX2080TI,
    RTX3090,
    RTX4090,
    RTX5090,
    T4,
    V100,
    V100_16,
    cards,
)  # fmt: skip

M = "/srv/models/"
GGUF = M + "Llama-8B-Q4_K_M.gguf"
SMALL = M + "Qwen3-0.6B"


def test_a_model_goes_to_the_card_that_can_run_it():
    plan = Lab(cards(RTX2080TI, RTX3090)).plan({"model": M + "gpt-oss-20b"})
    assert (plan.cards(), plan["m"]["dtype"]) == ([1], "bfloat16")


@pytest.mark.parametrize("model", [GGUF, SMALL])
def test_every_engine_gets_bus_order_and_no_uuid_or_index(model):
    planned = Lab(cards(RTX5090, RTX5090)).plan({"model": model, "gpus": [1]})["m"]
    assert planned["env"]["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID" and "CUDA_VISIBLE_DEVICES" not in planned["unit"]
    assert f"--card={planned['gpus'][0]}" in planned["unit"]


@pytest.mark.parametrize("env", [{"CUDA_DEVICE_ORDER": "02:00.0"}, {"CUDA_VISIBLE_DEVICES": "1"}])
def test_variables_that_undo_the_pin_are_refused(env):
    assert "`gpus`" in Lab(cards(RTX3090)).plan({"model": SMALL, "env": env}).refusal("input")


def test_a_desktop_lowers_the_share_and_is_named():
    lab = Lab(cards(RTX3090)).stranger(0, 0.8, "Xorg", pid=77)
    assert float(lab.plan({"model": M + "Qwen3-8B"}).flag("--gpu-memory-utilization")) <= 0.94
    message = lab.plan({"model": M + "Qwen3-8B", "args": "--gpu-memory-utilization 0.97"}).refusal("memory")
    assert "Xorg (pid 77) holds 0.80 GiB (819 MiB)" in message


def test_memory_that_no_process_list_shows_counts_too():
    message = Lab(cards(RTX3090, unlisted=10 * GIB)).plan({"model": M + "Qwen3-8B"}).refusal("memory")
    assert "does not list holds 10.00 GiB" in message


def test_a_high_share_on_an_idle_card_is_not_refused():
    assert Lab(cards(RTX3090)).plan({"model": M + "Qwen3-8B", "args": "--gpu-memory-utilization 0.972"}).ok


def test_models_on_one_card_get_an_order_ports_and_shares_that_add_up():
    plan = Lab(cards(RTX5090)).plan([{"name": name, "model": SMALL} for name in "cab"])
    assert [plan[name]["after"] for name in "abc"] == [[], ["a"], ["a", "b"]]
    assert "After=llm-b.service" in plan["c"]["unit"]
    assert [plan[name]["port"] for name in "abc"] == [8000, 8001, 8002]
    shares = [float(plan.flag("--gpu-memory-utilization", name)) for name in "abc"]
    assert 0.85 < sum(shares) < 1 - 3 * 0.5 / 31.36 and max(shares) - min(shares) < 0.025


def test_shares_that_the_user_gave_must_add_up():
    specs = [{"name": name, "model": SMALL, "args": "--gpu-memory-utilization 0.6"} for name in "ab"]
    assert "a takes" in Lab(cards(A100)).plan(specs).refusal("memory")


def test_a_context_that_is_too_long_is_refused_with_one_that_fits():
    lab, spec = (
        Lab(cards(RTX3090)),
        {"model": M + "DeepSeek-R1-Distill-Llama-8B", "args": "--gpu-memory-utilization 0.9"},
    )
    message = lab.plan({**spec, "context": 100000}).refusal("memory")
    offered = int(message.partition("`context: ")[2].partition("`")[0])
    assert lab.plan({**spec, "context": offered}).flag("--max-num-batched-tokens") == "4096"
    assert not lab.plan({**spec, "context": offered + 512}).ok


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
    message = lab.plan({"model": M + "W4A16-AWQ"}).refusal("quantization")
    assert "compressed-tensors" in message and "32 or 128" in message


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


def test_a_quantized_v_cache_needs_flash_attention_and_an_equal_k():
    lab = Lab(cards(RTX3090))
    assert lab.plan({"model": GGUF, "args": "-ctk q8_0 -ctv q8_0"}).flag("--flash-attn") == "on"
    assert "flash attention" in lab.plan({"model": GGUF, "kv_cache_dtype": "q8_0", "args": "-fa off"}).refusal("dtype")
    assert "equal K and V" in lab.plan({"model": GGUF, "args": "--cache-type-v q4_0"}).refusal("dtype")
    assert lab.plan({"model": GGUF, "args": "-ctk q8_0 -fa off"}).ok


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


def test_an_nvswitch_needs_its_fabric_manager():
    assert "fabric manager" in Lab(cards(V100), fabric_manager="inactive").plan({"model": SMALL}).refusal("host")
    assert "fabricmanager" not in Lab(cards(V100)).plan({"model": SMALL})["m"]["unit"]


def test_without_a_chat_template_it_is_probed_with_a_completion_and_refuses_tools():
    lab = Lab(cards(RTX3090)).add_model("base", models.QWEN3_SMALL, 2 * GIB, template=False)
    plan = lab.plan({"model": M + "base"})
    assert "no chat template" in plan.warnings("weights") and "--probe=completion" in plan["m"]["unit"]
    lab.plan({"model": M + "base", "args": "--tool-call-parser hermes"}).refusal("weights")
    assert "--probe=chat" in lab.plan({"model": M + "base", "args": "--chat-template /srv/t.jinja"})["m"]["unit"]


@pytest.mark.parametrize(
    "spec", [{"model": GGUF, "args": "--spec-type draft-mtp"}, {"model": SMALL, "args": "-sc.method=mtp"}]
)
def test_mtp_needs_a_head(spec):
    assert "no such head" in Lab(cards(RTX3090)).plan(spec).refusal("weights")


def test_ports_that_are_taken():
    lab = Lab(cards(A100))
    lab.found["ports"] = [8000, 9000]
    assert lab.plan({"model": SMALL})["m"]["port"] == 8001
    assert "Another program" in lab.plan({"model": SMALL, "port": 9000}).refusal("port")
    assert "also that of a" in lab.plan([{"name": n, "model": SMALL, "port": 3000} for n in "ab"]).refusal("port")
    assert "VLLM_PORT" in lab.plan({"model": SMALL, "port": 3000, "env": {"VLLM_PORT": 3000}}).refusal("port")
    assert "for root" in lab.plan({"model": SMALL, "port": 80}).refusal("port")


def test_an_open_port_needs_a_key():
    lab, spec = Lab(cards(A100)), {"model": SMALL, "args": "--host 0.0.0.0"}
    assert "llm_api_key" in lab.plan(spec).refusal("exposure")
    assert lab.plan(spec, llm_api_keys={"m": "k"}).ok and lab.plan({**spec, "ignore": ["exposure"]}).ok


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
    assert "only been read about" in Lab(cards(V100)).plan({"model": SMALL}).warnings("engine")


@pytest.mark.parametrize(
    ("host", "spec", "check"),
    [
        ([RTX3090], {"model": M + "Qwen3.6-27B"}, "memory"),
        ([RTX3090], {"model": M + "Qwen3.6-27B-Q4_K_M.gguf", "context": 262144}, "memory"),
        ([V100], {"model": SMALL, "dtype": "bfloat16"}, "dtype"),
        ([T4, T4], {"model": M + "gpt-oss-20b"}, "quantization"),
        ([RTX3090] * 3, {"model": M + "Llama-2-13B", "args": "-tp 3"}, "parallelism"),
        ([P40], {"model": SMALL, "engine": "vllm"}, "engine"),
        ([V100, RTX3090], {"model": SMALL, "gpus": [0, 1]}, "cards"),
        ([RTX3090], {"model": "/srv/nothing"}, "weights"),
        ([RTX3090], {"model": SMALL, "port": 80}, "port"),
    ],
)
def test_ignore_turns_a_refusal_into_a_warning_and_plans_on(host, spec, check):
    lab = Lab(cards(*host))
    lab.plan(spec).refusal(check)
    plan = lab.apply({**spec, "ignore": [check]})
    assert plan.warnings(check) and plan["m"]["argv"]
    assert not lab.plan({**spec, "ignore": [check]}).changes.summary


def test_what_is_kept_off_the_cards_must_fit_the_ram():
    lab, large = Lab(cards(RTX3090), ram=8 * GIB), M + "Qwen3.6-27B-Q4_K_M.gguf"
    for spec in (
        {"model": M + "Qwen3.6-27B", "args": "--cpu-offload-gb 40"},
        {"model": large, "args": "-ngl 0"},
        {"model": large, "args": "-nkvo", "context": 262144},
    ):
        assert "of RAM" in lab.plan(spec).refusal("host")
    assert lab.plan({"model": large, "args": "-nkvo"})["m"]["context"] == 32768


def test_files_that_will_not_be_found_are_warned_about():
    plan = Lab(cards(RTX3090)).plan(
        {"model": SMALL, "args": "--chat-template /nope.jinja --tokenizer a/b --config ~/c"}
    )
    assert (
        "/nope.jinja" in plan.warnings("weights") and "offline" in plan.warnings("weights") and plan.warnings("input")
    )
