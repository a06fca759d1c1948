"""What the plan knows of the sm70 fork, and other forks as the user's own variants."""

import argparse

import flags as flags_tool
import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._engines.vllm.scripts.vllm_wheel import discard_patched_clones
from ansible_collections.gpulab.llm.plugins.module_utils._status.causes import causal_line
from planning import Lab
from simulation import models
from simulation.hardware import GIB, RTX3090, V100, cards
from testlab import repositories

M = "/srv/models/"
SMALL, GGUF = {"model": M + "Qwen3-0.6B"}, {"model": M + "Llama-8B-Q4_K_M.gguf"}
OTHER = {"name": "other", "based_on": "sm70", "source": {"git": "https://example.org/fork.git", "ref": "v1"}}
MIXED = {"method": "modelopt", "quant_algo": "MIXED_PRECISION"}


def tensors(bits, group=128, **more):
    scheme = {"weights": {"num_bits": bits, "type": "int", "group_size": group}, **more}
    return {"method": "compressed-tensors", "config_groups": {"group_0": scheme}}


def verdict(quantization, variant="sm70", **variables):
    lab = Lab(cards(V100)).add_model("x", models.quantized(models.QWEN3_8B, **quantization), 6 * GIB)
    problems = lab.plan({"model": M + "x", "variant": variant}, **variables).problems
    return next((problem["severity"] for problem in problems if problem["check"] == "quantization"), "runs")


@pytest.mark.parametrize(
    ("quantization", "outcome"),
    [
        ({"method": "awq", "group_size": 64}, "runs"),
        ({"method": "awq", "group_size": 16}, "error"),
        (tensors(4, 32), "runs"),
        (tensors(4, 64), "warning"),
        (tensors(8), "warning"),
        (tensors(8, input_activations={"num_bits": 8}), "error"),
        ({"method": "gptq", "group_size": 128}, "runs"),
        ({"method": "gptq", "group_size": 32}, "warning"),
        ({"method": "gptq", "group_size": -1, "desc_act": True}, "warning"),
        ({"method": "gptq", "group_size": 16}, "error"),
        ({"method": "gptq", "group_size": 128, "desc_act": True}, "error"),
        ({"method": "fp8"}, "runs"),
        ({"method": "modelopt", "quant_algo": "NVFP4"}, "runs"),
        ({"method": "modelopt", "quant_algo": "FP8"}, "error"),
        ({**MIXED, "config_groups": {"a": {"weights": {"num_bits": 8}}, "b": {"weights": {"num_bits": 4}}}}, "runs"),
        ({**MIXED, "quantized_layers": {"a": {"quant_algo": "FP8"}, "b": {"quant_algo": "W4A16_NVFP4"}}}, "runs"),
        ({**MIXED, "quantized_layers": {"a": {"quant_algo": "FP8"}}}, "error"),
        ({"method": "mxfp4"}, "error"),
        ({"method": "bitsandbytes"}, "error"),
    ],
)
def test_a_sure_failure_is_refused_and_a_doubt_is_a_warning(quantization, outcome):
    assert verdict(quantization) == outcome


@pytest.mark.parametrize(
    "quantization",
    [
        {"method": "bitsandbytes"},
        {"method": "modelopt", "quant_algo": "FP8"},
        {"method": "mxfp4"},
        {"method": "gptq", "group_size": 128, "desc_act": True},
        tensors(8, input_activations={"num_bits": 8}),
    ],
)
def test_another_fork_is_not_refused_for_what_this_one_lacks(quantization):
    assert verdict(quantization, "other", llm_engines=[OTHER]) != "error"


@pytest.mark.parametrize(("name", "doubted"), [("Qwen3.6-27B-Q4_K_M.gguf", False), ("Llama-8B-Q4_K_M.gguf", True)])
def test_its_gguf_is_known_only_for_some_families(name, doubted):
    assert bool(Lab(cards(V100)).plan({"model": M + name, "variant": "sm70"}).warnings("quantization")) == doubted


def test_dense_compressed_tensors_get_their_variable():
    env = Lab(cards(V100)).plan({"model": M + "granite-4.1-8b-4bit"})["m"]["env"]
    assert env["VLLM_SM70_COMPRESSED_TENSORS_TURBOMIND"] == "1"


def test_names_that_an_earlier_commit_lacks_are_only_warned_of():
    lab = Lab(cards(V100)).add_model("x", {**models.QWEN3_SMALL, "architectures": ["NewForCausalLM"]}, 2 * GIB)
    spec = {"model": M + "x", "variant": "sm70", "args": "--enforce-eagr", "env": {"VLLM_SM70_NOTHING": 1}}
    plan = lab.plan(spec)
    assert plan.ok and all(
        name in plan.warnings("engine") for name in ("NewForCausalLM", "`--enforce-eager`", "NOTHING")
    )
    known = {**SMALL, "args": "--calculate-kv-scales", "env": {"VLLM_1CAT_ENABLE_SM70_MTP_DEFAULTS": 1}}
    assert "known" not in lab.plan(known).warnings("engine")
    other = lab.plan({**spec, "variant": "other"}, llm_engines=[OTHER]).warnings("engine")
    assert not any(name in other for name in ("NewForCausalLM", "`--enforce-eager`", "NOTHING"))


def test_a_deployed_model_stays_on_a_variant_that_is_in_doubt():
    lab = Lab(cards(V100)).add_model("x", models.quantized(models.QWEN3_8B, "gptq", group_size=32), 6 * GIB)
    spec = {"model": M + "x"}
    assert lab.plan(spec)["m"]["variant"] == "stock-sm70"
    lab.apply(spec, llm_engines=[{"name": "sm70", "quantizations": ["gptq"]}])
    assert lab.plan(spec)["m"]["variant"] == "sm70"


@pytest.mark.parametrize(
    "typed", [["AWQ", "compressed_tensors", "auto-round"], "awq, compressed-tensors int4, auto-round"]
)
def test_a_variant_runs_the_quantizations_that_it_lists_and_no_others(typed):
    asked = [tensors(4, 64), {"method": "auto-round"}, {"method": "fp8"}]
    variants = [{**OTHER, "quantizations": typed}]
    assert [verdict(one, "other", llm_engines=variants) for one in asked] == ["runs", "runs", "error"]


def build_of(variant, spec=SMALL, kind=V100):
    plan = Lab(cards(kind)).plan({**spec, "variant": variant["name"]}, llm_engines=[variant])
    return next(job for job in plan.changes.jobs if job.build_folder)


@pytest.mark.parametrize("typed", [["-DA=ON", "B=2"], "-D A=ON -DB=2", {"A": True, "B": 2}])
def test_build_args_reach_cmake_and_name_another_build(typed):
    built = build_of({**OTHER, "build_args": typed})
    assert built.env["CMAKE_ARGS"] == "-DCMAKE_SKIP_RPATH=ON -DA=ON -DB=2" and built.folder != build_of(OTHER).folder
    built = build_of({"name": "cuda13", "build_args": typed}, GGUF, RTX3090)
    assert built.steps[1].argv[-2:] == ["-DA=ON", "-DB=2"]


def test_extra_packages_are_built_even_where_the_wheel_would_do():
    built = build_of({"name": "sm70", "extra_packages": "./kernels/attention/"})
    assert (
        built.steps[2].argv[-1] == "kernels/attention"
        and built.folder != build_of({"name": "sm70", "build_args": "A=1"}).folder
    )


def test_its_start_timeout_holds_unless_the_model_has_its_own():
    for own, seconds in (({}, 7200), ({"start_timeout": 60}, 60)):
        plan = Lab(cards(V100)).plan(
            {**SMALL, "variant": "other", **own}, llm_engines=[{**OTHER, "start_timeout": "2h"}]
        )
        assert f"--timeout={seconds} " in plan["m"]["unit"]


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ({"name": "stock", "build_args": ["-DA=1"]}, "needs a `source` that is built"),
        ({"name": "stock", "extra_packages": ["a"]}, "needs a `source` that is built"),
        ({"name": "cuda12", "extra_packages": ["a"]}, "means nothing to llama.cpp"),
        ({"name": "cuda12", "build_args": ["--fresh"]}, "takes CMake's variables"),
        ({"name": "sm70", "build_args": ["-DA=b c"]}, "has a space"),
        ({"name": "sm70", "extra_packages": ["../a"]}, "inside the source"),
        ({"name": "sm70", "extra_packages": ["/a"]}, "inside the source"),
        ({"name": "sm70", "quantizations": ["bitsandbyte"]}, "bitsandbytes"),
        ({"name": "sm70", "extra_package": ["a"]}, "Did you mean `extra_packages`"),
    ],
)
def test_mistakes_in_a_variant_are_named(variant, words):
    assert words in Lab(cards(V100)).plan(SMALL, llm_engines=[variant]).refusal("input")


def test_the_tool_tells_an_opposite_from_an_alias_in_older_parsers():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--eager", "-e", action=argparse.BooleanOptionalAction)
    table = flags_tool.describe(flags_tool.options_of(parser))
    assert (table["aliases"], table["negations"]) == ({"-e": "--eager"}, {"--eager": "--no-eager"})


@pytest.mark.parametrize(("nvlink", "is_off"), [(0, True), (-1, False)])
def test_without_nvlink_the_forks_own_all_reduce_is_off_from_the_start(nvlink, is_off):
    plan = Lab(cards(V100, V100, nvlink=nvlink)).plan({"model": M + "Qwen3-8B", "gpus": [0, 1]})
    assert ("--disable-custom-all-reduce" in plan["m"]["argv"]) == is_off and "NCCL_P2P_DISABLE" not in plan["m"]["env"]


def test_the_fork_takes_no_more_of_a_card_than_its_makers_do():
    assert Lab(cards(V100)).plan({"model": M + "Qwen3-8B"}).flag("--gpu-memory-utilization") == "0.88"


def test_another_source_of_the_fork_has_not_run_either():
    plan = Lab(cards(V100)).plan({**SMALL, "variant": "other"}, llm_engines=[OTHER])
    assert "never run on a card" in plan.warnings("engine")


def test_a_failed_configure_is_told_by_cmakes_own_error():
    log = [
        "CMake Error at CMakeLists.txt:39 (find_program):",
        "  Could not find PATCH_EXECUTABLE using the following names: patch",
        "-- Configuring incomplete, errors occurred!",
        "subprocess.CalledProcessError: Command '['cmake', '/src', '-G', 'Ninja']' returned non-zero exit status 1.",
    ]
    assert "Could not find PATCH_EXECUTABLE" in causal_line(log)


def test_a_build_resumes_without_the_clones_that_it_has_patched(tmp_path):
    for name in ("patched", "whole"):
        repositories.commit(tmp_path / f".deps/{name}-src", "v1", {"a.h": ""})
        (tmp_path / f".deps/{name}-subbuild").mkdir()
    (tmp_path / ".deps/patched-src/a.h").write_text("patched")
    discard_patched_clones(tmp_path)
    assert sorted(path.name for path in tmp_path.glob(".deps/*")) == ["whole-src", "whole-subbuild"]


IK = {"name": "ik", "based_on": "cuda12", "source": OTHER["source"], "key_flag": "--api-key-file"}


def test_a_fork_of_llama_cpp_takes_its_own_flags_and_types_and_gets_its_key_in_a_file():
    entry = {**GGUF, "variant": "ik", "args": "-mla 3 -rtr -ctk q8_KV -sm graph --offline"}
    plan = Lab(cards(RTX3090)).plan(entry, llm_engines=[IK], llm_api_key="k")
    assert plan.ok and " ".join(plan["m"]["argv"]).endswith("-mla 3 -rtr --split-mode graph --offline")
    assert plan.flag("--cache-type-k") == "q8_KV" and " --key-flag=--api-key-file " in plan["m"]["unit"]
    assert "--optional-flag=--metrics" in plan["m"]["unit"] and "--optional-flag=--offline" not in plan["m"]["unit"]
    assert "--optional-flag" not in Lab(cards(RTX3090)).plan(GGUF)["m"]["unit"]


@pytest.mark.parametrize("typed", ["--api-key", "--api-key-file /etc/key", True])
def test_key_flag_takes_only_the_name_of_a_flag_for_a_file(typed):
    assert "`key_flag`" in Lab(cards(RTX3090)).plan(GGUF, llm_engines=[{**IK, "key_flag": typed}]).refusal("input")
