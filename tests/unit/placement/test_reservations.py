"""Which ports a model can have, and what stays reserved for it after a refresh or a lost card."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-0.6B"}
B = {**A, "name": "b"}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def ports(plan):
    return {model.spec.name: model.launch.port for model in plan.plan.models}


def test_every_port_that_needs_no_root_can_be_had(lab):
    assert all(lab.plan([{**A, "port": port}]).ok for port in (1024, 65535))
    assert "is for root" in lab.plan([{**A, "port": 1023}]).refusal("port")


def test_a_refresh_keeps_the_port_that_clients_know(lab):
    known = ports(lab.apply([A, B]))["b"]
    lab.apply([B])
    assert ports(lab.plan([B], llm_refresh="b")) == {"b": known}


def test_a_model_whose_card_is_lost_keeps_its_port(lab):
    first = {**A, "gpus": [0]}
    kept = ports(lab.apply([first]))["a"]
    lab.cards[0] = lab.cards[0]._replace(state="lost")
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    assert ports(lab.plan([first, B]))["b"] != kept
    assert "also that of a" in lab.plan([first, {**B, "port": kept}]).refusal("port")


def test_a_model_that_has_lost_one_card_keeps_its_memory_on_the_other(lab):
    wide, newcomer = {**A, "gpus": [0, 1], "memory": "20 GiB"}, {**B, "gpus": [1], "memory": "10 GiB"}
    lab.apply([wide])
    lab.cards[0], lab.processes = lab.cards[0]._replace(state="lost"), []
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    assert lab.plan([wide, newcomer]).refusal("memory")
    assert lab.plan([newcomer]).ok
