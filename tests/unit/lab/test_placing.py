"""Which host gets a model of `llm_lab_models`."""

import pytest
from labs import Hosts, entry
from planning import Lab
from simulation.hardware import A100, A6000, GIB, P40, RTX3060, RTX3090, RTX4090, T4, cards

TINY, CHAT, LARGE = entry("tiny", "Qwen3-0.6B"), entry("chat", "Qwen3-8B"), entry("large", "Qwen3.6-27B")


def test_large_cards_are_left_for_the_models_that_need_them():
    hosts = Hosts(a=[A100], b=[RTX3090], c=[RTX3060])
    assert hosts.plan([TINY]).where == {"tiny": "c"}
    assert hosts.plan([TINY, CHAT]).where == {"tiny": "c", "chat": "b"}
    hosts.apply([TINY, CHAT, LARGE])
    assert hosts.running() == {"tiny": "c", "chat": "b", "large": "a"}


def test_replicas_are_on_different_hosts():
    assert Hosts(a=[RTX3090] * 4, b=[A100], c=[RTX3060]).plan([{**CHAT, "replicas": 2}]).where == {"chat": "a b"}


@pytest.mark.parametrize("keys", [{"among": "!a"}, {"among": "b"}, {"gpus": "A100"}])
def test_among_and_gpus_are_honoured(keys):
    assert Hosts(a=[RTX3090], b=[A100]).plan([{**CHAT, **keys}]).where == {"chat": "b"}


def test_speed_breaks_a_tie():
    gguf = entry("m", "Llama-8B-Q4_K_M.gguf")
    assert Hosts(a=[P40], b=[RTX4090], c=[RTX3090]).plan([gguf]).where == {"m": "b"}


def test_a_host_that_has_the_weights_comes_before_a_faster_one():
    hosts, model = Hosts(a=[RTX4090], b=[RTX3090]), entry("m", "org/chat")
    hosts.hub["org/chat", "main"] = "c" * 40, "Qwen3-8B"
    assert hosts.plan([model]).where == {"m": "a"}
    hosts["b"].apply([model])
    hosts["b"].apply([])
    assert hosts.plan([model]).where == {"m": "b"}


def test_a_path_is_served_where_it_exists():
    hosts = Hosts(a=[RTX3090], b=[A100])
    hosts["a"].paths[CHAT["model"]] = {"error": "It does not exist."}
    assert hosts.plan([CHAT]).where == {"chat": "b"}


def test_a_card_that_cannot_run_a_model_is_passed_over():
    assert Hosts(a=[P40], b=[A100]).plan([{**TINY, "engine": "vllm"}]).where == {"tiny": "b"}


def test_memory_that_others_hold_and_reserved_cards_count():
    hosts = Hosts(a=Lab(cards(RTX3090)).stranger(0, 12), b=[RTX3090], c=[A6000])
    hosts.own["b"]["llm_reserved_gpus"] = [0]
    assert hosts.plan([CHAT]).where == {"chat": "c"}


def test_a_hosts_own_models_come_first():
    hosts = Hosts(a=[RTX3090], b=[A100])
    hosts.own["a"]["llm_models"] = [entry("own", "Qwen3-8B")]
    hosts.apply([CHAT])
    assert hosts.running() == {"own": "a", "chat": "b"}


def test_a_host_with_an_own_model_of_that_name_gets_no_second():
    hosts = Hosts(a=[RTX3090] * 2, b=[A100])
    hosts.own["a"]["llm_models"] = [CHAT]
    assert hosts.plan([CHAT]).where == {"chat": "b"}
    assert "taken in the `llm_models` of a" in hosts.plan([{**CHAT, "replicas": 2}]).errors[0]


def test_on_demand_models_spread_out_and_then_take_turns():
    models = [{**CHAT, "name": f"m{number}", "state": "on_demand"} for number in range(4)]
    placed = Hosts(a=[RTX3090], b=[RTX3090]).plan(models)
    assert sorted(placed.where.values()) == ["a", "a", "b", "b"] and all(plan.ok for plan in placed.hosts.values())


def test_unlike_cards_together_come_before_the_cpu():
    gguf = entry("m", "Qwen3.6-27B-Q4_K_M.gguf")
    assert Hosts(a=[], b=[RTX3060, T4]).plan([gguf]).where == {"m": "b"}
    placed = Hosts(a=[], b=[RTX3060]).plan([gguf])
    assert placed.where == {"m": "a"} and "runs on the CPU of a" in placed.warnings


def test_a_model_for_the_cpu_goes_where_the_ram_is():
    hosts = Hosts(a=Lab(cards(A100), ram=8 * GIB), b=Lab(cards(RTX3060), ram=64 * GIB))
    assert hosts.plan([entry("m", "Qwen3.6-27B-Q4_K_M.gguf", gpus="cpu")]).where == {"m": "b"}


def test_a_host_with_a_full_disk_or_the_port_taken_is_passed_over():
    hosts = Hosts(a=[RTX3090], b=[RTX3090], c=[A100])
    hosts["a"].found["disks"]["prefix"]["free"] = GIB
    hosts["b"].found["ports"] = [8123]
    assert hosts.plan([{**CHAT, "port": 8123}]).where == {"chat": "c"}


def test_behind_a_gateway_a_model_listens_where_that_reaches_it_and_needs_a_key():
    hosts = Hosts(a=[RTX3090])
    assert hosts.plan([CHAT]).hosts["a"].flag("--host", "chat") == "127.0.0.1"
    hosts.gateways = {"a": ["192.0.2.1"]}
    assert "llm_api_key" in hosts.plan([CHAT]).errors[0]
    assert hosts.plan([CHAT], llm_api_key="k").hosts["a"].flag("--host", "chat") == "0.0.0.0"


def test_a_refusal_names_the_nearest_host_and_what_would_fit():
    smaller = RTX3090._replace(reserved_mib=2500)
    placed = Hosts(a=[RTX3060], b=[smaller], c=[T4]).plan([{**CHAT, "context": 40960, "kv_cache_dtype": "auto"}, TINY])
    (message,) = placed.errors
    assert "b comes nearest, and is " in message and "GiB short" in message and "set `context: " in message
    assert not any(plan.ok or plan.changes.summary for plan in placed.hosts.values())
    assert "Without a host: chat" in placed.text


def test_a_refusal_offers_fewer_replicas_and_taking_turns():
    hosts, models = Hosts(a=[RTX3090], b=[RTX3090]), [CHAT, {**CHAT, "name": "other", "replicas": 2}]
    (message,) = hosts.plan([{**one, "replicas": 2} for one in models]).errors[:1]
    assert "chat and other `state: on_demand`" in message
    (message,) = Hosts(a=[RTX3090], b=[RTX3060]).plan(models[1:]).errors
    assert "Only 1 of its 2 replicas" in message and "set `replicas: 1`" in message
    assert not hosts.plan([{**one, "replicas": 2, "state": "on_demand"} for one in models]).errors


def test_all_problems_are_told_at_once():
    models = [
        LARGE,
        {**TINY, "replicas": 3},
        {**CHAT, "among": "nobody"},
        entry("x", "Qwen3-8B", gpus=[0]),
        {"name": "y"},
    ]
    placed = Hosts(a=[RTX3090], b=[RTX3090]).plan(models)
    assert sorted(problem.model for problem in placed.plan.errors) == ["chat", "large", "tiny", "x", "y"]


def test_lists_that_disagree_on_replicas_are_refused():
    hosts = Hosts(a=[RTX3090], b=[RTX3090])
    hosts.own["b"]["llm_lab_models"] = [{**CHAT, "replicas": 2}]
    assert "`replicas` is 1 on a and 2 on b" in hosts.plan([CHAT]).errors[0]


def test_a_lab_is_planned_before_it_is_bought():
    hosts = Hosts(a=[], b=[])
    hosts.own = {"a": {"llm_assume_gpus": ["2xRTX 3090"]}, "b": {"llm_assume_gpus": ["A100-80GB"]}}
    placed = hosts.plan([CHAT, LARGE])
    assert placed.where == {"chat": "a", "large": "b"} and "2 x RTX 3090" in placed.text


def test_one_card_comes_before_several_that_are_hardly_smaller_together():
    assert Hosts(a=[P40] * 4, b=[A100]).plan([LARGE]).where == {"large": "b"}
    assert Hosts(a=[RTX3090] * 2, b=[A100]).plan([entry("m", "DeepSeek-V2-Lite")]).where == {"m": "a"}


def test_a_mixed_host_is_judged_by_the_card_that_it_would_use():
    assert Hosts(a=[RTX3060, A100], b=[RTX3090]).plan([TINY]).where == {"tiny": "b"}
