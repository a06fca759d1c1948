"""A job that fails holds back only the models that need it."""

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state_file import read_state
from planning import Lab
from simulation.hardware import RTX3090, cards

M = "/srv/models/"
A = {"name": "a", "model": M + "Qwen3-8B", "gpus": [1], "port": 9001}
B = {"name": "org/b", "model": M + "Llama-8B-Q4_K_M.gguf"}
C = {"name": "c", "model": "org/repo", "memory": "10G"}


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090, RTX3090, RTX3090))
    lab.hub["org/repo", "main"] = ("1" * 40, "Qwen3-0.6B")
    return lab


def test_each_job_knows_the_models_that_need_it(lab):
    plan = lab.plan([A, B, C])
    waiting = {job.title.partition(" for ")[0]: plan.plan.job_places[job.folder].models for job in plan.changes.jobs}
    assert waiting["Download org/repo"] == ["c"] and waiting["Build llama.cpp f5e6915"] == ["org/b"]
    assert waiting["Verify vLLM 0.34.0"] == ["a", "c"] and waiting["Install uv and the conda installer"] == [
        "a",
        "c",
        "org/b",
    ]


def test_the_others_start_while_one_is_held_back(lab):
    lab.found["finished"] = [job.folder for job in lab.plan([A, B, C]).changes.jobs if not job.for_weights]
    changes = lab.plan([A, B, C], held_back=frozenset("c")).changes
    assert changes.start[:2] == ["llm-a.service", "llm-org--b.service"] and not changes.jobs
    assert "llm-c.service" not in str(changes)


def test_gpulab_is_installed_though_all_are_held_back(lab):
    assert [file["path"] for file in lab.plan([C], held_back=frozenset("c")).changes.files] == ["/usr/local/bin/gpulab"]


def test_a_model_that_is_held_back_keeps_serving_and_keeps_its_place(lab):
    lab.apply([A, B], llm_api_key="k")
    edited = [{**A, "model": "org/repo", "port": 9002}, {**B, "port": 9001}]
    plan = lab.plan(edited, held_back=frozenset("a"), llm_api_key="k")
    assert plan.ok and not plan.changes.stop and plan.plan.held_back == {"a", "org/b"}
    rotated = lab.plan([edited[0], B], held_back=frozenset("a"), llm_api_key="new").changes
    assert sorted(rotated.stop) == sorted(rotated.start) == ["llm-a.service", "llm-org--b.service"]


def test_after_a_killed_run_a_model_that_is_held_back_keeps_the_place_of_its_unit(lab):
    other = {**A, "name": "b", "gpus": [2], "port": 9002}
    lab.apply([A, other])
    swapped = [{**A, "gpus": [2], "port": 9002}, {**other, "gpus": [1], "port": 9001}]
    lab.found["state"] = lab.plan(swapped).changes.state["text"]
    plan = lab.plan([{**swapped[0], "model": "org/repo"}, swapped[1]], held_back=frozenset("a"))
    assert plan.ok and not plan.changes.stop and plan.plan.held_back == {"a", "b"}


def test_a_stopped_model_that_is_held_back_is_not_recorded_as_started(lab):
    lab.apply([{**A, "state": "stopped"}])
    changes = lab.plan([{**A, "model": "org/repo"}, B], held_back=frozenset("a")).changes
    assert not read_state(changes.state["text"] if changes.state else lab.found["state"]).models["a"].started


def test_a_model_whose_engine_was_installed_anew_restarts_though_another_is_held_back(lab):
    lab.apply([A])
    finished, lab.found["finished"] = lab.found["finished"], []
    first = lab.plan([A, C]).plan
    lab.found["finished"] = finished
    assert "restart a" in lab.plan([A, C], held_back=frozenset("c"), renewed=first.renewed).changes.summary
