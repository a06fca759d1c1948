"""Reading real files: those of the formats' own libraries, and what lies on disks in their place."""

import contextlib
import json
import struct
import tracemalloc

import gguf
import numpy
import pytest
import safetensors.numpy
from ansible_collections.gpulab.llm.plugins.module_utils._models.describe import describe
from ansible_collections.gpulab.llm.plugins.module_utils._models.gguf import BLOCKS
from ansible_collections.gpulab.llm.plugins.module_utils._models.local import describe_path
from ansible_collections.gpulab.llm.plugins.module_utils._models.source import ModelError
from ansible_collections.gpulab.llm.plugins.module_utils._survey.weights import at_path
from hypothesis import given, settings
from hypothesis import strategies as st
from planning import Lab, described, source_of
from simulation import models
from simulation.hardware import A100, GIB, cards
from simulation.models import File, small

SHARD = "model-00002-of-00002.safetensors"
NAME = "Llama-8B-Q4_K_M.gguf"


def refusal(path):
    with pytest.raises(ModelError) as caught:
        describe_path(str(path))
    return str(caught.value)


def test_safetensors_as_its_library_writes_them(tmp_path):
    tensors = {
        "model.embed_tokens.weight": numpy.zeros((10, 4), "float32"),
        "model.layers.0.mlp.qweight": numpy.zeros((8,), "int32"),
        "model.layers.0.mlp.scales": numpy.zeros((3,), "float16"),
        "model.layers.1.mlp.experts.7.weight": numpy.zeros((5,), "float16"),
    }
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors", metadata={"format": "pt"})
    (tmp_path / "config.json").write_text("\ufeff{}")
    parts = describe_path(str(tmp_path))["parts"]
    assert parts == {"embedding": [160, 160, 40], "layer.0": [38, 6, 3], "experts.1": [10, 10, 5]}


def test_a_split_gguf_as_its_library_writes_it(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=2)
    writer.add_block_count(3)
    writer.add_head_count_kv([2, 0, 2])
    writer.add_token_list([f"token{number}" for number in range(100_000)])
    for layer in range(3):
        data = gguf.quantize(numpy.ones((4, 64), "float32"), gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor(f"blk.{layer}.ffn_up.weight", data, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    for write in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        write()
    found = describe_path(str(tmp_path / "m-00002-of-00002.gguf"))
    assert found["entry"] == "m-00001-of-00002.gguf" and len(found["files"]) == 2
    assert found["parts"] == {f"layer.{layer}": [8 * 34, 0, 0] for layer in range(3)}
    assert (found["config"]["vocab_size"], found["config"]["attention.head_count_kv"]) == (100_000, [2, 0, 2])
    (tmp_path / "m-00002-of-00002.gguf").unlink()
    assert "lacks 1 of 2 shards" in refusal(tmp_path)


def test_block_sizes_are_the_librarys():
    theirs = {int(kind): sizes for kind, sizes in gguf.GGML_QUANT_SIZES.items()}
    assert {kind: BLOCKS[kind] for kind in theirs} == theirs


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"", "is empty"),
    ],
)
@pytest.mark.parametrize(("model", "file"), [("Qwen3-8B", SHARD), ("Qwen3-8B", "config.json"), (NAME, NAME)])
def test_impostors_are_named(tmp_path, model, file, content, words):
    message = refusal(models.write(tmp_path, {**models.files_of(model), file: File(content, len(content))}))
    assert words in message and file in message


@pytest.mark.parametrize(("model", "file"), [("Qwen3-8B", SHARD), (NAME, NAME)])
def test_a_truncated_file_is_named(tmp_path, model, file):
    files = models.files_of(model)
    assert "truncated" in refusal(
        models.write(tmp_path, {**files, file: files[file]._replace(size=files[file].size - 1)})
    )


def test_a_missing_shard_is_named_and_a_missing_tensor_is_a_warning(tmp_path):
    files = models.files_of("Qwen3-8B")
    assert SHARD in refusal(models.write(tmp_path, {name: file for name, file in files.items() if name != SHARD}))
    models.write(tmp_path, {SHARD: models.safetensors_file({"surprise": ("BF16", 2)})})
    assert "no shard holds" in describe_path(str(tmp_path))["warnings"][0]


def test_shards_may_count_from_zero(tmp_path):
    shards = {f"model-0000{n}-of-00002.safetensors": models.safetensors_file({f"t{n}": ("BF16", 2)}) for n in range(3)}
    assert len(describe_path(str(models.write(tmp_path, {**shards, "config.json": small({})})))["files"]) == 4


def test_a_hub_cache_folder_with_its_links(tmp_path):
    files = models.files_of("Qwen3-0.6B")
    models.write(tmp_path / "blobs", {str(number): file for number, file in enumerate(files.values())})
    models.write(tmp_path, {"refs/main": File(b"new", 3), "snapshots/old/config.json": small({})})
    (tmp_path / "snapshots/new").mkdir()
    for number, name in enumerate(files):
        (tmp_path / "snapshots/new" / name).symlink_to(f"../../blobs/{number}")
    assert describe_path(str(tmp_path))["folder"] == str(tmp_path / "snapshots/new")
    (tmp_path / "blobs" / str(list(files).index(SHARD))).unlink()
    assert SHARD in refusal(tmp_path)


def test_a_missing_path_offers_its_neighbour(tmp_path):
    assert f"Did you mean {tmp_path / NAME}?" in refusal(models.write(tmp_path, models.files_of(NAME)) / NAME.lower())


def test_one_gguf_of_many_with_its_projector():
    file = models.files_of(NAME)[NAME]
    names = ("m-Q4_K.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-BF16.gguf", "mmproj-BF16.gguf", "mmproj-F16.gguf")
    source = source_of(dict.fromkeys(names, file))
    assert list(describe(source, quantization="q4_k_m")["files"]) == ["m-Q4_K_M.gguf", "mmproj-F16.gguf"]
    assert describe(source, quantization="Q4_K")["parts"]["vision"][0] > GIB
    for quantization in (None, "F16"):
        with pytest.raises(ModelError, match=r"Name one.*m-BF16"):
            describe(source, quantization=quantization)


def test_a_sparse_text_config_is_filled_in_by_its_family():
    assert (
        Lab(cards(A100, A100)).plan({"model": "/srv/models/gemma-3-27b-it", "gpu_count": 2})["m"]["context"] == 131072
    )


LIES = {
    "a.safetensors": struct.pack("<Q", 2**62) + b"{",
    "b.safetensors": struct.pack("<Q", 200_000) + b'{"a":' + b"[" * 199_995,
    "a.gguf": b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
    "b.gguf": b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**60),
    "c.gguf": b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 0) + struct.pack("<IIQ", 9, 8, 2**60),
    "d.gguf": b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 0) + struct.pack("<IIQ", 9, 4, 2**60),
}


@pytest.mark.parametrize("name", LIES)
def test_a_lying_header_costs_little(name):
    tracemalloc.start()
    with pytest.raises(ModelError, match="damaged"):
        describe(source_of({name: File(LIES[name], 100 * GIB), "config.json": small({})}))
    assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    tracemalloc.stop()


def plan_with(files):
    lab = Lab(cards(A100, A100))
    with contextlib.suppress(ModelError):
        lab.paths["/m"] = json.loads(json.dumps(described(files, "/m")))
    return [lab.plan({"model": "/m", "engine": engine, "gpu_count": 2}) for engine in ("vllm", "llama_cpp")]


@settings(max_examples=150)
@given(st.sampled_from(["Qwen3.6-27B-Q4_K_M.gguf", "Qwen3.6-27B-AWQ"]), st.data())
def test_damaged_headers_give_only_clean_errors(model, data):
    files = models.files_of(model)
    name = data.draw(st.sampled_from(list(files)), label="file")
    start = bytearray(files[name].start)
    offsets = st.one_of(st.integers(0, min(len(start), end) - 1) for end in (64, 900, 10**6))
    damage = st.dictionaries(offsets, st.sampled_from(b"\0\1\xff\x7f019-["), min_size=1, max_size=4)
    for offset, byte in data.draw(damage, label="damage").items():
        start[offset] = byte
    is_cut = data.draw(st.sampled_from([False, False, False, True]), label="cut short")
    size = data.draw(st.integers(0, len(start) - 1), label="size") if is_cut else files[name].size
    for plan in plan_with({**files, name: File(bytes(start), size)}):
        assert plan.models or plan.problems


@pytest.mark.parametrize("model", models.SAFETENSORS)
@settings(max_examples=10)
@given(st.data())
def test_a_config_may_hold_anything(model, data):
    files = models.files_of(model)
    config = json.loads(files["config.json"].start)
    odd_values = st.sampled_from([None, 0, 1, -1, 2**31, 10**40, 1.5, float("nan"), "x", [], [{}], {}, True])
    for _ in range(3):
        sections = [key for key, value in config.items() if isinstance(value, dict) and value]
        section = data.draw(st.sampled_from([None, *sections]), label="section")
        part = config[section] if section else config
        key = data.draw(st.sampled_from(list(part)), label="key")
        part[key] = data.draw(odd_values, label="value")
    for plan in plan_with({**files, "config.json": small(config)}):
        assert plan.models or plan.problems


def test_notes_beside_a_model_do_not_make_it_another(tmp_path):
    before = at_path(str(models.write(tmp_path, models.files_of("Qwen3-8B"))), None)["identity"]
    assert at_path(str(models.write(tmp_path, {"notes.json": small({})})), None)["identity"] == before
    assert at_path(str(models.write(tmp_path, {"tokenizer.json": small({})})), None)["identity"] != before
