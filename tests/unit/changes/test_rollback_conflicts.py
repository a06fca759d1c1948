"""A rollback takes no place that another model has, and never loosens access."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Qwen3-8B", "gpus": [0]}
B = {**A, "name": "b", "gpus": [1]}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090))


def test_a_new_model_in_the_way_of_a_rollback_is_taken_off_and_another_stays(lab):
    lab.apply([A])
    rollback = lab.apply([{**A, "gpus": [1]}, {**A, "name": "c"}], failing="a").rollback
    assert rollback.start == ["llm-a.service"] and "llm-c.service" not in lab.found["units"]
    assert lab.apply([{**A, "args": "--seed 1"}, B], failing="a").rollback.stop == ["llm-a.service"]


def test_a_model_that_is_to_have_a_key_does_not_come_back_without(lab):
    lab.apply([A])
    assert not lab.apply([A], llm_api_key="k", failing="a").rollback.start


@pytest.mark.parametrize(("change", "variables"), [({"listen": "::1"}, {}), ({}, {"llm_allow_from": "10.0.0.1"})])
def test_a_model_does_not_come_back_more_open(lab, change, variables):
    lab.apply([{**A, "listen": "0.0.0.0"}], llm_api_key="k")
    assert not lab.apply(
        [{**A, "listen": "0.0.0.0", **change}], llm_api_key="k", failing="a", **variables
    ).rollback.start


def test_a_model_that_was_stopped_does_not_go_back_to_a_place_that_is_taken(lab):
    lab.apply([A])
    lab.apply([{**A, "state": "stopped"}, {**A, "name": "c"}])
    assert not lab.apply([{**A, "gpus": [1]}, {**A, "name": "c"}], failing="a").rollback.stop


def test_a_unit_that_is_rolled_back_still_has_its_key(lab):
    lab.apply([A], llm_api_key="k")
    assert lab.apply([A], failing="a", llm_api_key=False).rollback.start and lab.keys
