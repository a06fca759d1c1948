"""The variant goes by what each release runs, and on which cards."""

import json

import pytest
from planning import Lab
from published import PATH, config_of, lab_with
from simulation import models
from simulation.hardware import A100, GIB, H100, R535, RTX3090, T4, cards

IT = {"model": PATH}
MINIMAX_M1 = {**models.LLAMA_8B, "model_type": "minimax", "architectures": ["MiniMaxM1ForCausalLM"]}


def test_what_only_the_newer_release_knows_needs_its_driver():
    assert lab_with("google/gemma-4-12B-it", 8e9, RTX3090).plan(IT)["m"]["variant"] == "stock"
    message = lab_with("google/gemma-4-12B-it", 8e9, RTX3090, driver=R535).plan(IT).refusal("engine")
    assert "Variant stock runs it, and needs driver 580" in message


def test_what_the_newer_release_dropped_gets_the_older():
    lab = lab_with(MINIMAX_M1, 16e9, H100)
    assert lab.plan(IT)["m"]["version"] == "0.19.1"
    assert "has dropped MiniMaxM1ForCausalLM. Variant stock-cu12 runs it" in lab.plan(
        {**IT, "variant": "stock"}
    ).refusal("engine")


def test_an_attention_that_the_card_cannot_run_is_refused_with_the_cards_that_can():
    message = lab_with("deepseek-ai/DeepSeek-V3.2", 9e9, A100, A100).plan(IT).refusal("engine")
    assert "at compute capability 8.0" in message and "It runs at compute capability 9.0" in message
    assert lab_with("deepseek-ai/DeepSeek-V3.2", 9e9, H100).plan(IT).ok


def test_heads_that_are_too_wide_for_turing_are_refused():
    assert "512-wide heads" in lab_with("nvidia/Gemma-4-31B-IT-NVFP4", 9e9, T4, T4).plan(IT).refusal("engine")


def test_a_models_own_code_is_named_and_never_trusted_unasked():
    lab = lab_with("nvidia/Llama-3_3-Nemotron-Super-49B-v1", 99_734_290_432, A100, A100)
    assert "`trust-remote-code: true`" in lab.plan(IT).refusal("engine")
    assert lab.plan({**IT, "args": {"trust-remote-code": True}})["m"]["context"] == 131072


def test_a_pipeline_is_refused_where_the_class_has_none():
    plan = lab_with("intfloat/multilingual-e5-large", 1e9, RTX3090, RTX3090).plan({**IT, "args": "-pp 2"})
    assert "as a pipeline" in plan.refusal("parallelism")


def test_a_guess_at_the_cache_refuses_nothing_and_leaves_the_context_to_the_engine():
    config = {**models.LLAMA_8B, "architectures": ["FutureForCausalLM"], "layer_types": ["novel"] * 32}
    lab = lab_with(config, 20e9, RTX3090)
    plan = lab.plan(IT)
    assert plan.flag("--max-model-len") == "auto" and "is not known" in plan.warnings("weights")
    assert lab.plan({**IT, "context": 131072}).flag("--max-model-len") == "131072"
    assert lab_with(config, 30e9, RTX3090).plan(IT).refusal("memory")  # the weights are no guess


def test_tensors_tell_which_layers_lack_attention_only_where_any_names_it():
    def cache(name):
        tensors = {f"model.layers.{n}.{name if n < 8 else 'mlp'}.weight": ("BF16", 2) for n in range(32)}
        files = {"config.json": models.small(models.LLAMA_8B), "model.safetensors": models.safetensors_file(tensors)}
        return Lab(cards(A100)).add_files("it", files).plan({**IT, "context": 4096})["m"]["memory"]["kv_cache"]

    assert 4 * cache("self_attn.k_proj") == cache("mixing") == 32 * 4096 * 4096


@pytest.mark.parametrize(("architecture", "packaged", "built"), [("llama", 1, 1), ("laguna", 0, 1), ("novel", 0, 0)])
def test_llama_cpp_runs_what_its_release_knows(architecture, packaged, built):
    lab = Lab(cards(RTX3090)).add_files(
        "x.gguf", {"x.gguf": models.gguf_file(architecture, models.LLAMA_GGUF, 4 * GIB)}
    )
    for keys, runs in (({"variant": "cpu"}, packaged), ({"gpus": "cpu"}, built), ({"gpus": [0]}, built)):
        plan = lab.plan({"model": "/srv/models/x.gguf", **keys})
        assert plan.ok if runs else f"the architecture {architecture}, which llama.cpp" in plan.refusal("engine")


def test_a_fork_of_llama_cpp_is_asked_on_the_host():
    lab = Lab(cards(RTX3090)).add_files("x.gguf", {"x.gguf": models.gguf_file("novel", models.LLAMA_GGUF, 4 * GIB)})
    fork = {"name": "fork", "based_on": "cuda12", "source": {"git": "https://example.org/a.git", "ref": "v1"}}
    plan = lab.plan({"model": "/srv/models/x.gguf", "variant": "fork"}, llm_engines=[fork])
    assert "novel is unknown here" in plan.warnings("weights")
    assert '"architecture": "novel"' in plan.changes.jobs[-1].inputs["models.json"]


def test_the_engine_reads_a_config_again_only_when_that_has_changed():
    lab = lab_with("Qwen/Qwen3-8B", 9e9, RTX3090)
    assert [job.dry_run for job in lab.apply(IT).changes.jobs if job.verifies] == [None, None]
    assert not lab.plan(IT).changes.jobs
    lab.paths[PATH]["config"] = {**config_of("Qwen/Qwen3-8B"), "hidden_act": "other"}
    (job,) = lab.plan(IT).changes.jobs
    assert '"hidden_act": "other"' in job.inputs["models.json"] and "models.json" in job.dry_run.argv


def test_a_guess_keeps_its_room_beside_a_neighbour():
    lab = lab_with({**models.LLAMA_8B, "architectures": ["FutureForCausalLM"]}, 14e9, RTX3090)
    plan = lab.plan([{**IT, "name": "a", "context": 131072}, {"name": "b", "model": "/srv/models/Qwen3-0.6B"}])
    first, second = plan["a"]["memory"], plan["b"]["memory"]
    assert first["budget"] > first["weights"] + first["overhead"] and first["budget"] + second["budget"] < 24 * GIB


def test_a_file_of_flags_may_trust_the_models_code():
    lab = lab_with("nvidia/Llama-3_3-Nemotron-Super-49B-v1", 30e9, A100)
    lab.named["/srv/flags.yml"] = 0
    assert lab.plan({**IT, "args": {"config": "/srv/flags.yml"}}).ok


def test_the_host_reads_the_config_with_the_variables_that_allow_more():
    env = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1", "OTHER": "x"}
    plan = Lab(cards(RTX3090)).plan({"model": "/srv/models/Qwen3-0.6B", "context": 65536, "env": env})
    (asked,) = [json.loads(job.inputs["models.json"]) for job in plan.changes.jobs if "Verify" in job.title]
    assert asked["m"]["env"] == {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}
