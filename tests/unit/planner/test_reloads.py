"""A plan that would reload systemd under someone's container."""

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

SMALL = {"model": "/srv/models/Qwen3-0.6B"}
EDITED = {**SMALL, "context": 2048}
LOST = {"name": "c0ffee", "obstacle": "It would cut the container off."}


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090))
    lab.apply(SMALL, llm_api_key="k")
    lab.found["containers"] = [LOST]
    return lab


@pytest.mark.parametrize("inventory", [EDITED, []])
def test_a_change_of_units_is_refused(lab, inventory):
    assert lab.plan(inventory, llm_api_key="k").refusal("host") == LOST["obstacle"]


def test_a_run_that_needs_no_reload_goes_ahead(lab):
    assert lab.plan(SMALL, llm_api_key="k").ok
    rotated = lab.plan(SMALL, llm_api_key="new")
    assert rotated.ok and rotated.changes.start == ["llm-m.service"]


def test_a_start_that_may_end_in_a_rollback_is_refused(lab):
    lab.found["containers"] = []
    lab._change_units(lab.plan(EDITED, llm_api_key="k").changes)  # a run that is cut short before the answer
    lab.found["units"]["llm-m.service"]["state"] = "failed"
    assert not lab.plan(EDITED, llm_api_key="k").changes.reload
    lab.found["containers"] = [LOST]
    assert lab.plan(EDITED, llm_api_key="k").refusal("host") == LOST["obstacle"]


def test_the_plan_names_a_container_that_it_protects(lab):
    lab.found["containers"] = [{**LOST, "obstacle": None}]
    assert "the container c0ffee" in " ".join(lab.plan(EDITED, llm_api_key="k").changes.summary)
    assert not lab.plan(SMALL, llm_api_key="k").changes.summary
