"""The write of state.json, which is where two overlapping runs notice each other."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._entry.calls import call
from planning import STATE, Lab
from simulation.hardware import RTX3090, cards

A, B, C = ({"name": name, "model": "/srv/models/Qwen3-0.6B"} for name in "abc")


@pytest.fixture
def lab(fake_host):
    lab = Lab(cards(RTX3090))
    lab.apply([A])
    fake_host.deploy(lab)
    return lab


@pytest.fixture
def write(fake_host):
    return lambda work, check_mode=False: call("apply.write_state", work, check_mode)


def test_of_two_runs_that_planned_from_the_same_state_the_second_stops(lab, write, fake_host):
    first, second = (lab.plan([A, new]).changes.state for new in (B, C))
    assert write(first)["changed"]
    assert "Another run" in write(second).get("msg", "")
    assert fake_host.path(STATE).read_text() == first["text"]


def test_check_mode_writes_nothing(lab, write, fake_host):
    assert write(lab.plan([A, B]).changes.state, check_mode=True)["changed"]
    assert fake_host.path(STATE).read_text() == lab.found["state"]


def test_a_damaged_state_is_kept_beside_the_new_one(lab, write, fake_host):
    damaged = lab.found["state"] = lab.found["state"][:200]
    fake_host.write(STATE, damaged)
    assert write(lab.plan([A]).changes.state)["changed"]
    assert fake_host.path(f"{STATE}.damaged").read_text() == damaged
