import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.spanning import summaries_of
from planning import Lab
from simulation.hardware import A6000, RTX3060, RTX3090, V100, cards

LARGE = {"model": "/srv/models/gemma-3-27b-it", "hosts": ["h1", "h2"]}


def plans(*hardware, spec=LARGE, **machine):
    labs = [Lab(cards(*kinds), **machine) for kinds in hardware]
    for number, lab in enumerate(labs, 1):
        lab.name, lab.found["addresses"] = f"h{number}", {f"10.0.0.{number}": "eno1"}
    first = {lab.name: lab.plan(spec) for lab in labs}
    summaries = {name: summaries_of(plan.plan.models) for name, plan in first.items() if plan.ok}
    return [lab.plan(spec, peers=summaries) for lab in labs]


def test_tensor_parallel_within_a_host_and_a_pipeline_across():
    head, worker = plans([RTX3090] * 2, [RTX3090] * 2)
    flags = ("--tensor-parallel-size", "--pipeline-parallel-size", "--nnodes", "--node-rank", "--master-addr")
    assert head.ok and worker.ok and [worker.flag(flag) for flag in flags] == ["2", "2", "2", "1", "10.0.0.1"]
    assert "--headless" in worker["m"]["argv"] and "--headless" not in head["m"]["argv"]
    assert worker["m"]["env"]["VLLM_HOST_IP"] == "10.0.0.2" and worker["m"]["env"]["NCCL_SOCKET_IFNAME"] == "eno1"
    assert all("IPAddressAllow=localhost 10.0.0.1 10.0.0.2\n" in plan["m"]["unit"] for plan in (head, worker))


@pytest.mark.parametrize("lacking", [True, False])
def test_infiniband_without_its_library_is_warned_of(lacking):
    head, _ = plans([A6000], [A6000], lacks_verbs=lacking)
    assert head.ok and ("libibverbs1" in head.warnings("host")) == lacking


def test_layers_that_do_not_fit_one_host_stop_both():
    head, worker = plans([A6000], [RTX3060])
    assert worker.refusal("memory") and "h2 has no plan for it" in head.refusal("host")


@pytest.mark.parametrize(
    ("second", "spec", "words"),
    [([RTX3090] * 2, LARGE, "Set `gpu_count`"), ([V100], {**LARGE, "model": "/srv/models/Qwen3-8B"}, "same engine")],
)
def test_the_nodes_must_agree(second, spec, words):
    assert all(words in plan.refusal("engine") for plan in plans([A6000], second, spec=spec))


@pytest.mark.parametrize(
    ("change", "check", "words"),
    [
        ({"hosts": ["h2", "h3"]}, "input", "must name h1"),
        ({"args": "-pp 2"}, "input", "the plan sets the pipeline"),
        ({"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}, "engine", "Only vLLM"),
    ],
)
def test_what_cannot_span_is_refused(change, check, words):
    assert words in plans([A6000], spec={**LARGE, **change})[0].refusal(check)


@pytest.fixture
def head():
    lab = Lab(cards(A6000))
    lab.name, lab.found["addresses"] = "h1", {"10.0.0.1": "eno1"}
    lab.apply(LARGE)
    return lab


def test_the_port_of_its_proxy_is_ours_while_the_head_is_down(head):
    head.found["ports"], head.found["units"]["llm-m.service"]["state"] = [8000], "failed"
    assert head.plan(LARGE).ok


def test_its_proxy_is_rolled_back_with_it(head):
    head.apply({**LARGE, "port": 9000, "args": "--seed 1"}, failing="m")
    assert "ListenStream=127.0.0.1:8000" in head.found["units"]["gpulab-front-m.socket"]["text"]


def test_a_host_with_a_wrong_address_offers_nothing(head):
    assert "Set `llm_address`" in head.plan(LARGE, llm_address="10.0.0.9").refusal("host")


def test_its_first_host_must_not_enforce_selinux():
    head, _ = plans([A6000], [A6000], enforces_selinux=True)
    assert any("SELinux" in one["message"] and one["severity"] == "error" for one in head.problems)
