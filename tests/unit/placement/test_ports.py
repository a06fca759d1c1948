"""Which ports count as taken."""

import pytest
from planning import Lab
from simulation.hardware import A100, RTX3090, cards

M = "/srv/models/"
SMALL = M + "Qwen3-0.6B"
A = {"name": "a", "model": M + "Qwen3-8B", "gpus": [1], "port": 9001}


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090, RTX3090, RTX3090))
    lab.hub["org/repo", "main"] = ("1" * 40, "Qwen3-0.6B")
    return lab


def test_ports_that_are_taken():
    lab = Lab(cards(A100))
    lab.found["ports"] = [8000, 9000]
    assert lab.plan({"model": SMALL})["m"]["port"] == 8001
    assert "Another program" in lab.plan({"model": SMALL, "port": 9000}).refusal("port")
    assert "also that of a" in lab.plan([{"name": n, "model": SMALL, "port": 3000} for n in "ab"]).refusal("port")
    assert "VLLM_PORT" in lab.plan({"model": SMALL, "port": 3000, "env": {"VLLM_PORT": 3000}}).refusal("port")
    assert "for root" in lab.plan({"model": SMALL, "port": 80}).refusal("port")


def test_the_port_of_a_unit_that_a_killed_run_did_not_reach_is_still_ours(lab):
    lab.apply([A])
    lab.found.update(state=lab.plan([{**A, "port": 9002}]).changes.state["text"], ports=[9001])
    assert lab.plan([A]).ok
