import json

import pytest
from planning import Lab
from published import PATH, config_of, lab_with
from simulation import models
from simulation.hardware import GIB, RTX3060, RTX3090, cards

IT = {"model": PATH}
RANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CLASSIFIER = {**config_of(RANKER), "id2label": {"0": "bad", "1": "good"}, "label2id": {"bad": 0, "good": 1}}
ENCODER = {**config_of(RANKER), "architectures": ["BertModel"]}
QWEN3_RERANKER = {
    "architectures": ["Qwen3ForSequenceClassification"],
    "classifier_from_token": ["no", "yes"],
    "is_original_qwen3_reranker": True,
}


def task(plan):
    assert f"--probe={plan['m']['task']} " in plan["m"]["unit"]
    return plan["m"]["task"]


def test_whisper_transcribes_on_a_small_budget():
    plan = lab_with("openai/whisper-small", 0.5e9, RTX3060).plan(IT)
    assert (task(plan), plan["m"]["context"]) == ("transcription", 448) and plan["m"]["memory"]["budget"] < 6 * GIB
    assert any("audio" in job.title for job in plan.changes.jobs)


@pytest.mark.parametrize(
    ("config", "words"), [("openai/whisper-small", "converter cannot read"), (CLASSIFIER, "no route")]
)
def test_what_no_engine_does_on_a_cpu_is_refused(config, words):
    assert words in lab_with(config, 1e8).plan(IT).refusal("engine")


@pytest.mark.parametrize(
    ("config", "keys", "expected"),
    [
        (RANKER, {}, "rerank"),
        (CLASSIFIER, {}, "classify"),
        (ENCODER, {}, "embedding"),
        (models.QWEN3_SMALL, {"args": {"hf-overrides": QWEN3_RERANKER}}, "rerank"),
        (models.QWEN3_SMALL, {"args": "--runner pooling"}, "embedding"),
        (models.QWEN3_SMALL, {"task": "completion"}, "completion"),
        (models.QWEN3_SMALL, {"task": "Embeddings"}, "embedding"),
    ],
)
def test_the_task_in_vllm(config, keys, expected):
    assert task(lab_with(config, 1e9, RTX3090).plan({**IT, **keys})) == expected


def test_a_named_task_brings_its_flags():
    lab = lab_with(models.QWEN3_SMALL, 1e9, RTX3090)
    assert json.loads(lab.plan({**IT, "task": "rerank"}).flag("--hf-overrides")) == QWEN3_RERANKER
    assert lab.plan({**IT, "task": "embedding"}).flag("--runner") == "pooling"
    on_cpu = lab.plan({**IT, "task": "embedding", "gpus": "cpu"})
    assert "--embeddings" in on_cpu["m"]["argv"] and on_cpu.flag("--pooling") == "last"


@pytest.mark.parametrize("gpus", [[0], "cpu"])
def test_a_task_that_the_model_cannot_do_is_refused(gpus):
    assert "`task`" in lab_with(ENCODER, 1e8, RTX3090).plan({**IT, "task": "chat", "gpus": gpus}).refusal("engine")


def test_a_conversion_that_would_change_the_answers_is_refused():
    assert "drops the layer before its classifier" in lab_with(RANKER, 1e8).plan(IT).refusal("weights")
    dense = {"modules.json": [], "1_Pooling/config.json": {}, "2_Dense/config.json": {}}
    assert "Dense" in lab_with(ENCODER, 1e8, files=dense).plan(IT).refusal("weights")
    assert "no head that scores" in lab_with(models.QWEN3_SMALL, 1e9).plan({**IT, "task": "rerank"}).refusal("weights")
    assert task(lab_with("BAAI/bge-reranker-v2-m3", 1e9).plan(IT)) == "rerank"


def test_only_a_model_that_is_trained_for_it_must_tell_texts_apart():
    trained = lab_with(ENCODER, 1e8, files={"modules.json": []}).plan(IT)["m"]["unit"]
    assert "--prompt" not in trained and "--prompt" in lab_with(ENCODER, 1e8).plan(IT)["m"]["unit"]


def test_an_encoder_as_gguf_has_neither_logits_nor_a_cache():
    keys = {"block_count": 24, "context_length": 8192, "embedding_length": 1024, "feed_forward_length": 4096}
    keys |= {"attention.head_count": 16, "vocab_size": 250002, "pooling_type": 2}
    lab = Lab(cards(RTX3090)).add_files("e.gguf", {"e.gguf": models.gguf_file("bert", keys, int(0.6 * GIB))})
    plan = lab.plan({"model": "/srv/models/e.gguf"})
    assert task(plan) == "embedding" and plan["m"]["context"] == 8192
    assert plan["m"]["memory"]["kv_cache"] == 0 and plan["m"]["memory"]["budget"] < 2 * GIB


def test_a_decoder_with_one_label_may_be_a_reward_model():
    config = {**models.LLAMA_8B, "architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
    lab = lab_with(config, 15e9, RTX3090)
    assert "--prompt" in lab.plan(IT)["m"]["unit"] and "--prompt" not in lab.plan({**IT, "task": "rerank"})["m"]["unit"]


def test_only_a_qwen3_that_writes_text_ranks_by_two_words():
    wanted = {**IT, "task": "rerank"}
    embedder = lab_with("Qwen/Qwen3-8B", 1e9, RTX3090, files={"modules.json": []}).plan(wanted)["m"]
    assert "--hf-overrides" not in embedder["argv"] and "--prompt" not in embedder["unit"]
    own = {"max_position_embeddings": 8192}
    writer = lab_with("Qwen/Qwen3-8B", 1e9, RTX3090).plan({**wanted, "args": {"hf-overrides": own}})
    assert json.loads(writer.flag("--hf-overrides")) == QWEN3_RERANKER | own
