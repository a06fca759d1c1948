"""How much of a card a model gets, beside other models and other people's processes."""

from planning import Lab
from simulation.hardware import A100, GIB, RTX3090, RTX5090, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"


def test_a_desktop_lowers_the_share_and_is_named():
    lab = Lab(cards(RTX3090)).stranger(0, 0.8, "Xorg", pid=77)
    assert float(lab.plan({"model": M + "Qwen3-8B"}).flag("--gpu-memory-utilization")) <= 0.94
    message = lab.plan({"model": M + "Qwen3-8B", "args": "--gpu-memory-utilization 0.97"}).refusal("memory")
    assert "Xorg (pid 77) holds 0.80 GiB (819 MiB)" in message


def test_memory_that_no_process_list_shows_counts_too():
    message = Lab(cards(RTX3090, unlisted=10 * GIB)).plan({"model": M + "Qwen3-8B"}).refusal("memory")
    assert "does not list holds 10.00 GiB" in message


def test_a_high_share_on_an_idle_card_is_not_refused():
    assert Lab(cards(RTX3090)).plan({"model": M + "Qwen3-8B", "args": "--gpu-memory-utilization 0.972"}).ok


def test_models_on_one_card_get_an_order_ports_and_shares_that_add_up():
    plan = Lab(cards(RTX5090)).plan([{"name": name, "model": SMALL} for name in "cab"])
    assert [plan[name]["after"] for name in "abc"] == [[], ["a"], ["a", "b"]]
    assert "After=llm-b.service" in plan["c"]["unit"]
    assert [plan[name]["port"] for name in "abc"] == [8000, 8001, 8002]
    shares = [float(plan.flag("--gpu-memory-utilization", name)) for name in "abc"]
    assert 0.85 < sum(shares) < 1 - 3 * 0.5 / 31.36 and max(shares) - min(shares) < 0.025


def test_shares_that_the_user_gave_must_add_up():
    specs = [{"name": name, "model": SMALL, "args": "--gpu-memory-utilization 0.6"} for name in "ab"]
    assert "a takes" in Lab(cards(A100)).plan(specs).refusal("memory")


def test_a_model_on_the_cpu_leaves_half_the_ram_to_others():
    lab = Lab(ram=24 * GIB)
    [model] = lab.plan({"model": "/srv/models/Llama-8B-Q4_K_M.gguf"}).plan.models
    assert sum(model.placement.fit.claims) <= 12 * GIB
