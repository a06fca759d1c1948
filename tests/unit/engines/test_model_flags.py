"""What `args` and a checkpoint do to the weights, the cache and the context in vLLM."""

import json
import re

import pytest
from oracle_replay import CASES
from planning import Lab
from published import PATH, config_of, lab_with
from simulation import models
from simulation.hardware import A6000, GIB, H100, R535, R580, RTX3090, RTX4090, Kind, cards

IT = {"model": PATH}
L40S = Kind("NVIDIA L40S", "8.9", 46068, 480)
QWEN25_7B = models.dense("qwen2", "Qwen2ForCausalLM", 28, 3584, 18944, 28, 4, 152064, 32768, rope_theta=1000000.0)
MISTRAL_24B = models.dense("mistral", "MistralForCausalLM", 40, 5120, 32768, 32, 8, 131072, 32768, head_dim=128)


def test_a_checkpoints_fp8_cache_is_counted_or_overridden():
    config = models.int4(models.QWEN3_8B)
    config["quantization_config"] |= {"kv_cache_scheme": {"num_bits": 8, "type": "float"}}
    ada, ampere = (lab_with(config, 6e9, card).plan({**IT, "context": 8192}) for card in (RTX4090, RTX3090))
    assert (ada.flag("--kv-cache-dtype"), ampere.flag("--kv-cache-dtype")) == ("fp8", "bfloat16")
    assert 2 * ada["m"]["memory"]["kv_cache"] == ampere["m"]["memory"]["kv_cache"]


def test_weights_that_are_quantized_while_they_load_count_so():
    lab = Lab(cards(L40S)).add_model("it", MISTRAL_24B, 47_144_806_400)
    assert lab.plan(IT).refusal("memory")
    assert lab.plan({**IT, "args": {"quantization": "fp8"}})["m"]["memory"]["weights"] == pytest.approx(
        24.9e9, rel=0.02
    )


@pytest.mark.parametrize(("name", "flag"), [("Qwen3-8B", "awq"), ("Qwen2.5-32B-AWQ", "gptq_marlin")])
def test_a_quantization_that_the_files_contradict_is_refused(name, flag):
    plan = Lab(cards(A6000)).plan({"model": f"/srv/models/{name}", "args": {"quantization": flag}})
    assert "by its own files" in plan.refusal("quantization")


@pytest.mark.parametrize("driver", [R580, R535])
def test_the_advice_for_a_longer_context_works_on_the_variant(driver):
    lab, spec = lab_with(QWEN25_7B, 15.2e9, RTX3090, driver=driver), {**IT, "context": 65536}
    advice = re.search(r"`hf-overrides: (.*?)`", lab.plan(spec).refusal("engine"))[1]
    assert lab.plan({**spec, "args": {"hf-overrides": json.loads(advice)}})["m"]["context"] == 65536


def test_the_advice_is_an_override_that_both_releases_were_asked_about():
    advice = lab_with("Qwen/Qwen3-8B", 16e9, H100).plan({**IT, "context": 100_000}).refusal("engine")
    overrides = json.loads(re.search(r"`hf-overrides: (.*?)`", advice)[1])
    asked = [json.loads(case.flags[1]) for case in CASES.values() if case.flags[:1] == ["--hf-overrides"]]
    keys = [(sorted(one), sorted(one.get("rope_parameters", ()))) for one in (overrides, *asked)]
    assert keys[0] in keys[1:]


def test_only_the_older_release_multiplies_the_limit_by_yarns_factor():
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768, "rope_theta": 1e6}
    lab = lab_with(QWEN25_7B, 15.2e9, RTX3090)
    spec = {**IT, "context": 65536, "args": {"hf-overrides": {"rope_parameters": rope}}}
    assert lab.plan({**spec, "variant": "stock-cu12"}).ok
    assert "trained for 32768" in lab.plan({**spec, "variant": "stock"}).refusal("engine")


def test_windows_that_are_not_freed_count_whole():
    lab, spec = lab_with("google/gemma-4-26B-A4B", 40e9, H100), {**IT, "context": 131072}
    whole = lab.plan({**spec, "args": "--disable-hybrid-kv-cache-manager"})["m"]["memory"]["kv_cache"]
    assert whole == 27.5 * GIB > 5 * lab.plan(spec)["m"]["memory"]["kv_cache"]


def test_mistrals_own_format_is_read():
    files = {
        "params.json": models.small(CASES["mistralai/Mistral-7B-Instruct-v0.3 (params.json)"].files["params.json"]),
        "consolidated.safetensors": models.safetensors_file({f"layers.{n}.w": ("BF16", 2**28) for n in range(32)}),
    }
    model = Lab(cards(L40S)).add_files("it", files).plan({**IT, "context": 32768})["m"]
    assert (model["task"], model["memory"]["weights"], model["memory"]["kv_cache"]) == ("chat", 8 * GIB, 4 * GIB)


def test_an_override_of_the_config_changes_the_cache():
    lab, layers = lab_with("Qwen/Qwen3-8B", 16e9, H100), config_of("Qwen/Qwen3-8B")["num_hidden_layers"]
    half = {"hf-overrides": {"num_hidden_layers": layers // 2}}
    caches = [lab.plan({**IT, "context": 4096, "args": args})["m"]["memory"]["kv_cache"] for args in ({}, half)]
    assert caches[0] == 2 * caches[1]


def test_mistrals_own_format_is_not_converted():
    files = {
        "params.json": models.small(CASES["mistralai/Mistral-7B-Instruct-v0.3 (params.json)"].files["params.json"]),
        "consolidated.safetensors": models.safetensors_file({"layers.0.w": ("BF16", 2**28)}),
    }
    assert "config.json" in Lab().add_files("it", files).plan(IT).refusal("engine")


def test_a_quantization_may_be_described_in_a_file_of_its_own():
    lab = lab_with(models.LLAMA_8B, 5e9, RTX3090, files={"quantize_config.json": {"bits": 4}})
    assert lab.plan({**IT, "args": {"quantization": "gptq"}}).ok
