"""Which models go back to their last good units after a failed start, and to what."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state_file import read_state
from planning import Lab
from simulation.hardware import RTX3090, cards

A, B, C = (
    {"name": name, "model": "/srv/models/Qwen3-0.6B", "gpus": [n], "port": 9000 + n, "memory": "6 GiB"}
    for n, name in enumerate("abc")
)
EDIT, OTHER_EDIT = {"env": {"TRIAL": "1"}}, {"env": {"TRIAL": "2"}}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090, RTX3090, RTX3090))


def running(lab):
    """By model, the text of its unit."""
    units = {name: unit for name, unit in lab.found["units"].items() if name.startswith("llm-")}
    return {name[4 : -len(".service")]: unit["text"] for name, unit in units.items() if unit["state"] == "running"}


def cut_short(lab, models):
    """A run that writes its units, and is killed before any has answered."""
    lab._change_units(lab.plan(models).changes)


def test_two_models_that_swapped_ports_go_back_together(lab):
    lab.apply([A, B, C])
    before = running(lab)
    lab.apply([{**A, "port": B["port"]}, {**B, "port": A["port"]}, {**C, **EDIT}], failing="a")
    after = running(lab)
    assert (after["a"], after["b"]) == (before["a"], before["b"]) and "TRIAL" in after["c"]


@pytest.mark.parametrize(("place", "free"), [("port", 9003), ("gpus", [3])])
def test_each_model_that_moved_up_in_a_variant_goes_back(lab, place, free):
    lab.apply([A, B, C])
    before = running(lab)
    lab.apply([{**A, place: free}, {**B, place: A[place]}, {**C, place: B[place]}], failing="a")
    assert running(lab) == before


def test_the_failed_unit_is_stopped_and_systemd_reads_the_good_one(lab):
    lab.apply([A])
    rollback = lab.apply([{**A, **EDIT}], failing="a").rollback
    assert rollback.stop == rollback.start == ["llm-a.service"] and rollback.reload


def test_the_state_tells_what_runs_after_a_rollback_and_why(lab):
    lab.apply([A])
    before = read_state(lab.found["state"])
    lab.apply([{**A, "port": 9005, "gpus": [3]}], failing="a")
    after = read_state(lab.found["state"])
    assert after.models == before.models and after.rolled_back == {"a": "It failed."}


def test_a_model_goes_back_to_the_latest_unit_that_answered(lab):
    lab.apply([A])
    lab.apply([{**A, **EDIT}])
    latest = running(lab)
    lab.apply([{**A, **OTHER_EDIT}], failing="a")
    assert running(lab) == latest


@pytest.mark.parametrize("edit", [EDIT, OTHER_EDIT], ids=["same", "another"])
def test_a_unit_that_a_killed_run_left_never_counts_as_good(lab, edit):
    lab.apply([A])
    good = running(lab)
    cut_short(lab, [{**A, **EDIT}])
    lab.apply([{**A, **edit}], failing="a")
    assert running(lab) == good


@pytest.mark.parametrize(
    "place", [{"gpus": [0]}, {"gpus": "cpu", "model": "/srv/models/Llama-8B-Q4_K_M.gguf"}], ids=["card", "cpu"]
)
def test_a_neighbour_that_took_nothing_keeps_its_good_edit(lab, place):
    models = [{**model, **place, "memory": "8 GiB"} for model in (A, B)]
    lab.apply(models)
    lab.apply([{**model, **EDIT} for model in models], failing="a")
    assert {name: "TRIAL" in text for name, text in running(lab).items()} == {"a": False, "b": True}


def test_a_new_model_on_the_cpu_is_in_no_ones_way(lab):
    first, second = ({**model, "gpus": "cpu", "model": "/srv/models/Llama-8B-Q4_K_M.gguf"} for model in (A, B))
    lab.apply([first])
    lab.apply([{**first, **EDIT}, second], failing="a")
    assert running(lab).keys() == {"a", "b"}


@pytest.mark.parametrize(
    ("clients", "comes_back"),
    [(["10.0.0.1"], False), (["10.0.0.1", "10.0.0.3"], False), (["10.0.0.1", "10.0.0.2", "10.0.0.3"], True)],
)
def test_a_client_that_was_taken_off_the_list_does_not_get_back_in(lab, clients, comes_back):
    models = [{**A, "listen": "0.0.0.0"}]
    lab.apply(models, llm_api_key="k", llm_allow_from=["10.0.0.1", "10.0.0.2"])
    lab.apply(models, llm_api_key="k", llm_allow_from=clients, failing="a")
    assert ("a" in running(lab)) == comes_back


def test_a_model_that_answers_does_not_give_way_by_going_back_onto_the_network(lab):
    lab.apply([A, {**B, "listen": "0.0.0.0"}], llm_api_key="k")
    edited = [{**A, "port": 9005}, {**B, "port": A["port"]}]
    result = lab.apply(edited, llm_api_key="k", failing="a")
    assert running(lab) == {"b": result.plan.models[1].unit}


def test_a_model_that_answers_with_its_first_key_does_not_give_way(lab):
    lab.apply([A, B, C])
    before = running(lab)
    edited = [{**A, "port": B["port"]}, {**B, "port": A["port"]}, {**C, **EDIT}]
    result = lab.apply(edited, llm_api_keys={"b": "k"}, failing="ac")
    assert running(lab) == {"b": result.plan.models[1].unit, "c": before["c"]}
