"""The inventory as people type it, always from YAML text."""

import json

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.keys import KEYS_OF_A_MODEL
from planning import Lab
from simulation.hardware import A100, GIB, RTX3090, V100, Kind, cards

SMALL = "model: /srv/models/Qwen3-0.6B\n"
GGUF = "model: /srv/models/Llama-8B-Q4_K_M.gguf\n"
HOST = cards(V100, RTX3090, RTX3090)
SECRET = "sk-very-secret"


def plan(text, **variables):
    return Lab(HOST).plan(text, **variables)


@pytest.mark.parametrize(
    ("model", "typed", "clean"),
    [
        (SMALL, 'gpus: "1,2"', "gpus: [1, 2]"),
        (SMALL, "gpus: 1, 2", "gpus: [1, 2]"),
        (SMALL, "gpus: ['2', '1']", "gpus: [1, 2]"),
        (SMALL, f"gpus: {HOST[1].uuid.upper()}", "gpus: [1]"),
        (SMALL, f"gpus: [{HOST[1].uuid.lower()}]", "gpus: [1]"),
        (SMALL, "gpus: [04:00.0, 05:00.0]", "gpus: [1, 2]"),
        (SMALL, "gpus: 0000:04:00.0", "gpus: [1]"),
        (SMALL, "gpus: ['00000000:04:00.0']", "gpus: [1]"),
        (SMALL, "gpus: 3090", "gpus: RTX 3090"),
        (SMALL, "gpus: rtx3090", "gpus: RTX 3090"),
        (SMALL, "gpus: v100 32gb", "gpus: V100"),
        (SMALL, "gpus: none", "gpus: cpu"),
        (SMALL, 'port: "8000"', "port: 8000"),
        (SMALL, "memory: 20G", "memory: 20GiB"),
        (SMALL, "memory: 20 GiB", "memory: 20480MiB"),
        (SMALL, "context: 32K", "context: 32768"),
        (SMALL, "context: 32k", "context: 32000"),
        (SMALL, "context: 32,000", "context: 32000"),
        (SMALL, "max_model_len: 4096", "context: 4096"),
        (SMALL, "engine: llama.cpp", "engine: llama_cpp"),
        (SMALL, "engine: vLLM", "engine: vllm"),
        (SMALL, "dtype: half", "dtype: float16"),
        (SMALL, "dtype: FP16", "dtype: float16"),
        (SMALL, "served_names: x", "served_names: [x]"),
        (SMALL, "listen: localhost", "listen: 127.0.0.1"),
        (SMALL, "env: [A=1]", "env: {A: 1}"),
        ("", "model: /srv/models/Qwen3-0.6B/", SMALL),
        (SMALL, "args: --max_model_len=4096 --dtype half", "context: 4096\ndtype: float16"),
        (SMALL, "args: {tp: 2}", "gpu_count: 2"),
        (SMALL, "args: --gpu-memory-util 0.5", "args: {gpu-memory-utilization: 0.5}"),
        (SMALL, "args: [--seed 1, --enforce-eager]", "args: {seed: 1, enforce_eager: true}"),
        (SMALL, "args: [enforce-eager: true, max-model-len: 4096]", "args: --enforce-eager\ncontext: 4096"),
        (SMALL, "args: [--hf-overrides, {a: 1}, seed: 1]", "args: {hf-overrides: {a: 1}, seed: 1}"),
        (SMALL, "args: [––seed, 1]", "args: --seed 1"),
        (SMALL, "args: [--seed, 1]", "args: {--seed: 1}"),
        (SMALL, "args: --enforce-eager=true --trust_remote_code True", "args: --enforce-eager --trust-remote-code"),
        (SMALL, "args: –seed 1 —enforce-eager", "args: --seed 1 --enforce-eager"),
        (SMALL, "args: |\n  --seed 1 \\\n  # --old 2\n  --enforce-eager", "args: --seed 1 --enforce-eager"),
        (SMALL, "args: |\n  –hf-overrides ‘{“a”: “b c”}’", "args: {hf-overrides: {a: b c}}"),
        (SMALL, "args: --chat-template “/srv/it’s here”", "args: {chat-template: /srv/it’s here}"),
        (GGUF, "args: -c 4096 -ctk q8_0 -ctv q8_0 -fa", "context: 4096\nkv_cache_dtype: q8_0\nconcurrency: 1"),
        (GGUF, "args: -c 8192 -np 2", "context: 4096\nconcurrency: 2"),
        (GGUF, "args: {flash-attn: on, mmap: false}", "args: -fa on --no-mmap"),
        (GGUF, "args: --alias a,b", "served_names: [a, b]"),
    ],
)
def test_typed_forms_mean_the_same(model, typed, clean):
    assert plan(model + typed)["m"]["unit"] == plan(model + clean)["m"]["unit"]


MAY_BE_EMPTY = {"adapters", "args", "draft", "env", "media_domains", "systemd"}


@pytest.mark.parametrize("key", sorted(KEYS_OF_A_MODEL.keys() - {"name", "model", *MAY_BE_EMPTY}))
def test_a_key_without_a_value_is_called_empty(key):
    error = plan(f"{SMALL}{key}:").refusal("input")
    assert f"`{key}`" in error and "is empty" in error and "None" not in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SMALL + "contxt: 5", "Did you mean `context`?"),
        ("modle: /x", "Did you mean `model`?"),
        (SMALL + "tool_call_parser: x", "Did you mean `tool_parser`?"),
        (SMALL + "enforce_eager: true", "`args`"),
        ("- name: m", "`model` is missing"),
        ("- /srv/models/x", "Model 1: It must be a mapping"),
        (SMALL + "gpus: 2", "`gpus: [2]` for that card, or `gpu_count: 2`"),
        (SMALL + "gpus:", "is empty"),
        (SMALL + "gpus: []", "is empty"),
        (SMALL + "gpus: [1, 1]", "twice"),
        (SMALL + f"gpus: [1, {HOST[1].uuid}]", "twice"),
        (SMALL + "gpus: [0, V100]", "mixes"),
        (SMALL + "gpus: GPU-0000", "nvidia-smi -L"),
        (SMALL + "gpus: [1, 2]\ngpu_count: 1", "Take `gpu_count` out"),
        (SMALL + "name: 1.10", 'name: "1.1"'),
        ("model: a/b\nrevision: 0123456", "in quotes"),
        (SMALL + "name: my model", "served_names"),
        ("[{name: a/b, model: /x}, {name: a--b, model: /x}]", "same unit, llm-a--b.service"),
        ("model: models/x.gguf", "whole path"),
        ("model: ~/models/x", "whole path"),
        (SMALL + "memory: 20", "20GiB"),
        (SMALL + "context: -5", "positive"),
        (SMALL + "port: 70000", "65535"),
        (SMALL + "port: yes", "whole number"),
        (SMALL + "listen: 0.0.0.0:8000", "without a port"),
        (SMALL + "engine: ollama", "vllm or llama_cpp"),
        (SMALL + "variant: sm07", "Did you mean `sm70`?"),
        (SMALL + "variant: sm70\nengine: llama_cpp", "Take one out"),
        (SMALL + "dtype: q4_0", "float16, bfloat16 or float32"),
        (SMALL + "ignore: [input]", "has to be mended"),
        (SMALL + "ignore: [memroy]", "Did you mean `memory`?"),
        (SMALL + "verify: {promt: x}", "Did you mean `prompt`?"),
        (SMALL + "hosts: [other]", "must name lab"),
        (SMALL + "env: {A: true}", "boolean"),
        (SMALL + "args: {seed: null}", "no value"),
        (SMALL + "args: --seed 1 > log 2>&1 &", "no shell"),
        (SMALL + "args: [--enforce-eager, seed: 1]", "takes no value"),
        (SMALL + "args: {code-revision: 0123456}", "in quotes"),
        (SMALL + """args: --hf-overrides {"a":3}""", "single quotes"),
        (SMALL + "p2p: false\nenv: {NCCL_P2P_DISABLE: 0}", "contradicts"),
        (SMALL + "state: present", "`present`. Use started"),
        (GGUF + "gpus: [1, 2]\nargs: -sm none", "uses one card"),
        ("llm_models: []\nllm_reserved_gpus: all", "holds `all`"),
        (SMALL + "args: vllm serve x", "must start with a flag"),
        (SMALL + 'args: --x "unclosed', "never closes"),
        (SMALL + "args: --gpu-memory-utilization 7", "from 0 to 1"),
        (SMALL + "args: --port 1 --port 2", "twice"),
        (SMALL + "args: --port 8001\nport: 8002", "clashes with the key `port`"),
        (SMALL + "args: --gpu-memory-utilization 0.5\nmemory: 4G", "clashes with the key `memory`"),
        (SMALL + """args: --speculative-config {"method":"mtp"}""", "single quotes"),
        (GGUF + "args: -c 4096\ncontext: 4096\nconcurrency: 2", "total of all slots"),
        (GGUF + "args: -m /other.gguf", "Use the key `model`"),
        (GGUF + "args: --device CUDA1", "Use the key `gpus`"),
        (SMALL + 'env: {A: "a\\0b"}', "null byte"),
        ("llm_models:", "llm_models: []"),
        ("llm_models: {name: a}", "must be a list"),
        ("llm_models: []\nllm_user: root", "unprivileged"),
        ("llm_models: []\nllm_prefix: opt", "starting with /"),
        ("llm_models: []\nllm_api_key: ''", "is empty"),
        ("llm_models: []\nllm_mirrors: {hbu: 'http://x'}", "Did you mean `hub`?"),
        ("llm_models: []\nllm_allow_from: [lab.example]", "Use addresses or networks"),
        ("llm_models: []\nllm_power_limits: [{watts: 280}]", "needs both its keys"),
        ("llm_models: []\nllm_engines: [{name: x}]", "`based_on` must name"),
        ("llm_models: []\nllm_engines: [{name: stock, version: '9'}]", "give `source`"),
        ("llm_models: []\nllm_engines: [{name: sm70, cuda: '13.0'}]", "no code for cards before 7.5"),
        ("llm_models: []\nllm_engines: [{name: stock, source: {url: x}}]", "{url, sha256}"),
        ("llm_models: []\nllm_assume_gpus: [V100]", "ambiguous"),
    ],
)
def test_bad_input_gets_one_message_with_the_fix(text, words):
    assert words in plan(text).refusal("input")


def test_every_problem_is_listed_and_sound_models_are_still_planned():
    result = plan(
        """
        - {name: a, model: /srv/models/Qwen3-0.6B, prot: 1, context: x}
        - {name: b, model: /srv/missing, gpus: [7]}
        - {name: c, model: /srv/models/Qwen3-0.6B}
        """
    )
    found = [(problem["model"], problem["check"]) for problem in result.problems]
    assert found == [("a", "input"), ("a", "input"), ("b", "weights"), ("b", "cards")]
    assert list(result.models) == ["c"] and not result.changes.start


@pytest.mark.parametrize(
    ("text", "variable"),
    [
        (f"args: --api-key {SECRET}", "llm_api_key"),
        (f"args: [--api_key={SECRET}]", "llm_api_key"),
        (f"args: {{hft: {SECRET}}}", "llm_hf_token"),
        (f"env: {{VLLM_API_KEY: {SECRET}}}", "llm_api_key"),
        (f"env: [HF_TOKEN={SECRET}]", "llm_hf_token"),
        (f"args: --seed 1 ––api-key {SECRET}", "llm_api_key"),
        (f"args: [--seed, 1, –api-keys, {SECRET}]", "llm_api_key"),
        (f"args: [--seed, 1, api-key: {SECRET}]", "llm_api_key"),
        (f"args: {{port: 1 --api-key {SECRET}}}", "llm_api_key"),
        (f"env: {{HF_ACCESS_TOKEN: {SECRET}}}", "llm_hf_token"),
        (f"api_key: {SECRET}", "llm_api_key"),
        (f"args: --api-key '{SECRET}", "quote"),
        (f"args: {{--api-key {SECRET}: true}}", "flag"),
    ],
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_shown(text, variable):
    message = plan(SMALL + text).refusal("input")
    assert variable in message and SECRET not in message


def test_secrets_are_in_no_part_of_the_plan():
    result = plan(
        SMALL, llm_api_key=SECRET + "\n", llm_hf_token=SECRET, llm_mirrors={"python": f"https://u:{SECRET}@m"}
    )
    assert result.changes.keys and SECRET not in json.dumps(result.json) + result.text + repr(result.changes)


def test_values_in_args_pass_unchanged():
    argv = plan(SMALL + "args: {a_b: x_y, c: [1, 2], d: {k: [é]}, e: '-x', f: -1, g: false, enable-prefix-caching: no}")
    expected = [
        "--a-b",
        "x_y",
        "--c",
        "1",
        "2",
        "--d",
        '{"k": ["é"]}',
        "--e=-x",
        "--f",
        "-1",
        "--no-enable-prefix-caching",
    ]
    assert argv["m"]["argv"][-len(expected) :] == expected
    assert plan(SMALL + "args: --x '–a “b”'").flag("--x") == "–a “b”"


def test_llama_cpp_gets_the_total_of_all_slots():
    assert plan(GGUF + "context: 4096\nconcurrency: 3").flag("--ctx-size") == "12288"
    one = plan(GGUF + "args: -c 5000")
    assert (one.flag("--parallel"), one["m"]["context"]) == ("1", 5000)


def test_flags_are_spelt_as_the_variant_spells_them():
    assert "--no-mmap" in plan(GGUF + "variant: cpu\nargs: --load-mode none")["m"]["argv"]
    assert plan(GGUF + "args: --no-mmap --mlock").flag("--load-mode") == "mlock"


def test_a_name_never_matches_inside_a_number():
    lab = Lab(cards(A100, Kind("NVIDIA A10", "8.6", 23028, 300)))
    assert lab.plan(SMALL + "gpus: A10").cards() == [1]
    assert "No card matches `A1`" in lab.plan(SMALL + "gpus: A1").refusal("cards")


def test_memory_is_the_budget():
    assert plan(SMALL + "memory: 10GiB")["m"]["memory"]["budget"] == pytest.approx(10 * GIB, rel=0.001)
    assert plan(GGUF + "memory: 10GiB")["m"]["memory"]["budget"] == 10 * GIB
    assert "`memory` gives it 2.00 GiB" in plan(GGUF + "memory: 2GiB").refusal("memory")


def test_limits():
    many = [{"name": f"m{number}", "model": "/x"} for number in range(257)]
    assert "256" in plan(many).refusal("input")
    assert "64" in Lab(cards(*[V100] * 65)).plan(SMALL).refusal("host")
    assert "64" in plan(SMALL, llm_assume_gpus=["T4"] * 65).refusal("input")


def test_a_variant_of_the_users_starts_from_ours():
    variant = {
        "name": "new",
        "based_on": "stock",
        "source": {"pip": "vllm==9.9"},
        "env": {"A": "1"},
        "args": {"seed": 1},
    }
    result = plan(SMALL + "variant: new\nargs: --seed 2", llm_engines=[variant])
    assert (result["m"]["version"], result["m"]["env"]["A"], result.flag("--seed")) == ("9.9", "1", "2")
    assert result.plan.models[0].jobs[0].inputs["wanted.txt"] == "vllm==9.9"
    assert plan(SMALL, llm_engines=[variant])["m"]["variant"] == "stock"


def test_a_variant_can_name_the_users_own_program():
    assert (
        plan(SMALL, llm_engines=[{"name": "stock", "source": {"path": "/v/bin/vllm"}}])["m"]["argv"][0] == "/v/bin/vllm"
    )
    variants = [{"name": "stock", "source": {"path": "/missing"}}]
    assert "no program" in plan(SMALL + "variant: stock", llm_engines=variants).refusal("engine")


def test_what_if_needs_no_card_and_no_systemd():
    laptop, spec = Lab(systemd=None, architecture="arm64", glibc=None), "model: /srv/models/granite-4.1-8b-4bit"
    result = laptop.plan(spec, llm_assume_gpus=["V100 16 GB"])
    assert result.ok and result["m"]["variant"] == "sm70"
    laptop.plan("model: /srv/models/granite-4.1-8b", llm_assume_gpus="V100-SXM2-16GB").refusal("memory")
    assert laptop.plan("model: /srv/models/granite-4.1-8b", llm_assume_gpus="3090,3090").ok
    assert "plan playbook only" in laptop.plan(spec, applying=True, llm_assume_gpus=["T4"]).refusal("input")
    assert (
        "systemd"
        in laptop.plan([{"name": "m", "model": "/srv/models/Qwen3-0.6B", "state": "stopped"}]).problems[0]["message"]
    )
