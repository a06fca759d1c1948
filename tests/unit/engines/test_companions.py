"""Adapters, drafts and projectors."""

import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._models.local import describe_path
from planning import Lab
from simulation import models
from simulation.hardware import A6000, GIB, MIB, R535, RTX3090, cards

M = "/srv/models/"
BIG, SMALL, GGUF = M + "Qwen3-8B", M + "Qwen3-0.6B", M + "Llama-8B-Q4_K_M.gguf"
COMMIT = "1" * 40


def qwen3_gguf(layers, hidden, heads, size, vocabulary=151936):
    keys = {"block_count": layers, "context_length": 40960, "embedding_length": hidden, "vocab_size": vocabulary}
    keys |= {"attention.head_count": heads, "attention.head_count_kv": 8, "feed_forward_length": 3 * hidden}
    return models.gguf_file("qwen3", keys | {"attention.key_length": 128, "attention.value_length": 128}, int(size))


def with_ggufs(lab, **files):
    for name, file in files.items():
        lab.add_files(f"{name}.gguf", {f"{name}.gguf": file})
    return lab


def memory(plan, part):
    return plan["m"]["memory"][part]


@pytest.mark.parametrize("keys", [{"adapters": {"sql": M + "lora"}}, {"args": {"lora-modules": f"sql={M}lora"}}])
def test_an_adapter_brings_its_flags_its_name_and_its_memory(keys):
    lab = Lab(cards(RTX3090)).add_adapter("lora", 4096, rank=64)
    plan = lab.plan({"model": BIG, **keys})
    assert plan.flag("--max-lora-rank") == "64" and "--enable-lora" in plan["m"]["argv"]
    assert plan.plan.models[0].saved.info.names == ["m", "sql"]
    assert memory(plan, "weights") - memory(lab.plan({"model": BIG}), "weights") > 300 * MIB


@pytest.mark.parametrize(
    ("source", "args", "words"),
    [
        ("/srv/nowhere", {}, "does not exist"),
        (M + "narrow", {}, "hidden size of 1024"),
        (M + "deep", {}, "has 40 layers"),
        (M + "dora", {}, "only plain LoRA"),
        (SMALL, {}, "is a whole model"),
        (M + "lora", {"max-lora-rank": 16}, "has rank 64"),
    ],
)
def test_an_adapter_that_cannot_load_is_refused(source, args, words):
    lab = Lab(cards(RTX3090)).add_adapter("lora", 4096, rank=64).add_adapter("narrow", 1024)
    lab.add_adapter("deep", 4096, layers=40).add_adapter("dora", 4096, use_dora=True)
    assert words in lab.plan({"model": BIG, "args": {"lora-modules": f"a={source}", **args}}).refusal("weights")


def test_an_adapters_name_may_not_be_anothers():
    lab = Lab(cards(A6000)).add_adapter("lora", 4096)
    assert "`adapters`" in lab.plan({"model": BIG, "adapters": {"m": M + "lora"}}).refusal("input")


def test_a_new_adapter_at_the_same_path_restarts_its_model():
    lab, spec = Lab(cards(RTX3090)).add_adapter("lora", 4096), {"model": BIG, "adapters": {"sql": M + "lora"}}
    lab.apply(spec)
    assert not lab.plan(spec).changes.summary
    lab.paths[M + "lora"]["identity"] = "other"
    assert lab.plan(spec).changes.stop == ["llm-m.service"]


@pytest.mark.parametrize("flag", ["--lora {}", "--lora-scaled {}:0.5"])
def test_a_gguf_adapter_is_counted(flag):
    tensors = {"blk.0.attn_v.weight.lora_a": 2 * GIB}
    lab = with_ggufs(Lab(cards(RTX3090)), lora=models.gguf_of("llama", {}, tensors, {"general.type": "adapter"}))
    plans = [lab.plan({"model": GGUF, "args": args}) for args in ("", flag.format(M + "lora.gguf"))]
    assert memory(plans[1], "weights") - memory(plans[0], "weights") == 2 * GIB


def test_llama_cpp_converts_an_adapter_and_serves_only_its_name():
    lab = Lab().add_adapter("lora", 1024)
    plan = lab.plan({"model": SMALL, "adapters": {"sql": M + "lora"}})
    job = next(job for job in plan.changes.jobs if "lora" in job.title)
    assert f"--base={SMALL}" in job.steps[0].argv and plan.flag("--lora") == f"{job.folder}/model.gguf"
    assert plan.flag("--alias") == "sql" and "served as sql alone" in plan.warnings("engine")
    assert "an entry of its own" in lab.plan({"model": SMALL, "adapters": dict.fromkeys("ab", M + "lora")}).refusal(
        "input"
    )
    lab.add_adapter("wide", 4096)
    assert "a GGUF of the adapter" in lab.plan({"model": GGUF, "adapters": {"a": M + "wide"}}).refusal("weights")


def test_a_draft_in_llama_cpp_is_a_second_model():
    lab = with_ggufs(Lab(cards(A6000)), big=qwen3_gguf(64, 5120, 64, 19.8e9), draft=qwen3_gguf(28, 1024, 16, 0.64e9))
    spec = {"model": M + "big.gguf", "context": 21760, "concurrency": 1}
    alone, both = lab.plan(spec), lab.plan({**spec, "draft": M + "draft.gguf"})
    assert memory(both, "kv_cache") - memory(alone, "kv_cache") == 2380 * MIB
    assert memory(both, "overhead") > memory(alone, "overhead") and both.flag("--spec-type") == "draft-simple"
    assert lab.plan({**spec, "args": f"-md {M}draft.gguf -ngld 0"})["m"]["memory"] == alone["m"]["memory"]


def test_a_draft_in_vllm_is_a_second_model():
    lab, spec = Lab(cards(A6000)), {"model": BIG, "context": 8192}
    alone, both = lab.plan(spec), lab.plan({**spec, "draft": SMALL})
    assert memory(both, "kv_cache") - memory(alone, "kv_cache") == 28 * 4096 * 8192
    assert json.loads(both.flag("--speculative-config"))["model"] == SMALL


def test_a_draft_must_suit_the_model_and_the_variants_parallelism():
    lab = with_ggufs(Lab(cards(A6000)), draft=qwen3_gguf(28, 1024, 16, 0.64e9))
    assert "vocabulary" in lab.plan({"model": GGUF, "draft": M + "draft.gguf"}).refusal("weights")
    assert "vocabulary" in lab.plan({"model": M + "granite-4.1-8b", "draft": SMALL}).refusal("weights")
    plan = Lab(cards(RTX3090, RTX3090), R535).plan({"model": BIG, "draft": SMALL, "args": "-pp 2"})
    assert "no draft model in a pipeline" in plan.refusal("parallelism")


@pytest.mark.parametrize("keys", [{"draft": "org/small"}, {"args": {"speculative-config": {"model": "org/small"}}}])
def test_a_draft_from_the_hub_is_fetched_bundled_and_kept_at_its_commit(keys):
    lab, spec = Lab(cards(A6000)), {"model": BIG, **keys}
    assert "does not have org/small" in lab.plan(spec).refusal("weights")
    lab.hub["org/small", "main"] = (COMMIT, "Qwen3-0.6B")
    plan = lab.apply(spec)
    assert json.loads(plan.flag("--speculative-config"))["model"].endswith(f"/hub/org--small/{COMMIT}")
    assert {"model": "org/small", "commit": COMMIT} in [download["what"] for download in plan.json["downloads"]]
    lab.hub["org/small", "main"] = ("2" * 40, "Qwen3-0.6B")
    assert not lab.plan(spec).changes.summary


def test_llama_cpp_gets_a_hubs_draft_as_a_file():
    lab = Lab(cards(A6000))
    lab.hub["org/small", "main"] = (COMMIT, "Llama-8B-Q4_K_M.gguf")
    plan = lab.plan({"model": GGUF, "args": "-hfd org/small"})
    assert plan.flag("--model-draft").endswith(".gguf") and "--spec-draft-hf" not in plan["m"]["argv"]
    assert "runs offline" in lab.plan({"model": GGUF, "args": "-mmu https://example.org/p.gguf"}).refusal("weights")


def test_a_projector_counts_with_its_buffers_unless_it_stays_in_ram():
    lab = Lab(cards(RTX3090))
    lab.named["/srv/p.gguf"] = GIB
    plain, seeing, in_ram = (
        lab.plan({"model": GGUF, "context": 4096, "args": args})["m"]["memory"]
        for args in ("", "--mmproj /srv/p.gguf", "--mmproj /srv/p.gguf --no-mmproj-offload")
    )
    assert seeing["weights"] - plain["weights"] == GIB and seeing["overhead"] > plain["overhead"] and in_ram == plain


@pytest.mark.parametrize(
    ("name", "hints"), [("mmproj-F16.gguf", 1), ("Llama-8B-mmproj.gguf", 1), ("mmproj-gemma.gguf", 0)]
)
def test_a_projector_that_lies_unused_gets_a_hint(tmp_path, name, hints):
    models.write(tmp_path, {**models.files_of("Llama-8B-Q4_K_M.gguf"), name: models.small({})})
    lab, path = Lab(cards(RTX3090)), str(tmp_path / "Llama-8B-Q4_K_M.gguf")
    lab.paths[path] = {**describe_path(path), "identity": "same"}
    assert lab.plan({"model": path}).warnings("weights").count(f"`mmproj: {tmp_path}/{name}`") == hints
    assert not lab.plan({"model": path, "args": "--no-mmproj"}).warnings("weights")


def test_a_gguf_beside_the_adapter_that_it_was_merged_from_is_the_model():
    files = {**models.adapter(4096), "tuned.gguf": qwen3_gguf(36, 4096, 32, 5e9)}
    assert Lab(cards(RTX3090)).add_files("tuned", files).plan({"model": M + "tuned"})["m"]["engine"] == "llama_cpp"


@pytest.mark.parametrize("config", [{"modules_to_save": ["lm_head"]}, {"bias": "all"}])
def test_an_adapter_that_trains_more_than_lora_is_refused(config):
    lab = Lab(cards(RTX3090)).add_adapter("lora", 4096, **config)
    assert "only plain LoRA" in lab.plan({"model": BIG, "adapters": {"sql": M + "lora"}}).refusal("weights")


def test_a_comma_in_an_adapters_path_reaches_vllm():
    plan = Lab(cards(RTX3090)).add_adapter("a,b", 4096).plan({"model": BIG, "adapters": {"sql": M + "a,b"}})
    assert json.loads(plan.flag("--lora-modules")) == {"name": "sql", "path": M + "a,b"}


def test_the_users_number_of_speculative_tokens_is_not_given_twice():
    plan = Lab(cards(A6000)).plan({"model": BIG, "draft": SMALL, "args": {"spec-tokens": 5}})
    assert json.loads(plan.flag("--speculative-config")) == {"model": SMALL}


def test_a_head_whose_shape_is_unknown_counts_as_one_layer():
    files = {
        "config.json": models.small({"n_predict": 4}),
        "m.safetensors": models.safetensors_file({"w": ("BF16", 2)}),
    }
    lab, wanted = Lab(cards(A6000)).add_files("head", files), {"model": BIG, "context": 16384}
    plain, drafted = (memory(lab.plan(wanted | more), "kv_cache") for more in ({}, {"draft": M + "head"}))
    assert drafted == plain // 36 * 37
