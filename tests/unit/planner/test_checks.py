"""The checks of the host, the weights and open ports, and the key `ignore`."""

import pytest
from planning import Lab
from simulation import models
from simulation.hardware import A100, GIB, P40, RTX3090, T4, V100, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"
GGUF = M + "Llama-8B-Q4_K_M.gguf"
A = {"name": "a", "model": M + "Qwen3-8B", "gpus": [1], "port": 9001}
B = {"name": "org/b", "model": M + "Llama-8B-Q4_K_M.gguf"}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090, RTX3090))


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


def test_an_open_port_needs_a_key():
    lab, spec = Lab(cards(A100)), {"model": SMALL, "args": "--host 0.0.0.0"}
    assert "llm_api_key" in lab.plan(spec).refusal("exposure")
    assert lab.plan(spec, llm_api_keys={"m": "k"}).ok and lab.plan({**spec, "ignore": ["exposure"]}).ok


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


def test_the_disk_is_checked_before_a_download(lab):
    lab.hub = {("org/repo", "main"): ("1" * 40, "Qwen3-8B")}
    lab.found["disks"]["weights"] = {"device": 2, "free": 10 * GIB}
    message = lab.plan({"model": "org/repo"}).refusal("host")
    assert "10.00 GiB free" in message and "llm_weights_dir" in message and "llm_prefix" not in message


@pytest.mark.parametrize(
    ("listen", "allowed", "gateways", "words"),
    [
        ("127.0.0.1", ["0.0.0.0/0"], {"gate": ["10.0.0.9"]}, "listens on loopback"),
        ("0.0.0.0", ["10.1.0.0/16"], {"gate": ["10.0.0.9"]}, "Add 10.0.0.9 to it"),
        ("0.0.0.0", ["10.1.0.0/16"], {"gate": []}, "Set its `llm_address`"),
        ("0.0.0.0", ["10.0.0.0/16", "::/0"], {"gate": ["10.0.0.9"]}, ""),
        ("127.0.0.1", ["10.1.0.0/16"], {"lab": ["10.0.0.9"]}, ""),
    ],
)
def test_the_plan_warns_of_a_model_that_the_gateway_cannot_reach(listen, allowed, gateways, words):
    spec = {"model": M + "Qwen3-8B", "listen": listen}
    said = (
        Lab(cards(RTX3090)).plan(spec, llm_api_key="k", llm_allow_from=allowed, gateways=gateways).warnings("exposure")
    )
    assert words in said and bool(said) == bool(words)


def test_what_weakens_the_walls_between_accounts_is_said(lab):
    lab.found["prefix_owner"], lab.machine["user_namespaces"] = "/opt/gpulab", False
    plan = lab.plan([A, B])
    assert "is not root's" in plan.warnings("host") and "one model can read another's key" in plan.warnings("host")
    assert "PrivateUsers" not in plan["a"]["unit"]
