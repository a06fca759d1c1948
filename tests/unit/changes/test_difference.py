"""What a second run changes, and what it leaves alone."""

import json

import pytest
from planning import STATE, Lab
from simulation.hardware import A100, R535, R580, RTX3090, cards

M = "/srv/models/"
A = {"name": "a", "model": M + "Qwen3-0.6B"}
B = {"name": "b", "model": M + "Llama-8B-Q4_K_M.gguf"}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090, RTX3090, RTX3090))


def untouched(plan):
    return plan.ok and not any(vars(plan.changes).values())


def test_an_unchanged_host_has_nothing_to_do(lab):
    lab.apply([A, B], llm_api_key="k")
    assert untouched(lab.plan([B, A], llm_api_key="k"))


def test_an_edit_restarts_that_model_alone_and_keeps_its_place(lab):
    before = lab.apply([A, B])
    after = lab.plan([{**A, "env": {"X": "1"}}, B])
    assert after.changes.stop == after.changes.start == ["llm-a.service"]
    assert [after["a"][key] for key in ("gpus", "port", "memory")] == [
        before["a"][key] for key in ("gpus", "port", "memory")
    ]


def test_a_new_key_restarts_only_its_model(lab):
    lab.apply([A, B], llm_api_key="k")
    changes = lab.plan([A, B], llm_api_key="k", llm_api_keys={"b": "new"}).changes
    assert changes.start == ["llm-b.service"] and not changes.reload


def test_a_new_neighbour_in_the_start_order_restarts_nothing():
    lab = Lab(cards(A100))
    lab.apply([B])
    changes = lab.plan([A, B]).changes
    assert changes.start == ["llm-a.service"] and not changes.stop


@pytest.mark.parametrize("rest", [[B], [{"name": "a", "state": "absent"}, B]])
def test_a_model_that_goes_loses_its_unit_and_key(lab, rest):
    lab.apply([A, B], llm_api_key="k")
    changes = lab.apply(rest, llm_api_key="k").changes
    assert (changes.stop, changes.start) == (["llm-a.service"], [])
    assert set(lab.keys) == {"llm-b.service"} and "llm-a.service" not in lab.found["units"]


def test_an_empty_list_removes_all_our_units_and_no_one_elses(lab):
    lab.found["units"]["llm-x.service"] = {
        "text": "[Unit]",
        "enabled": True,
        "state": "running",
        "reload_pending": False,
        "ours": False,
    }
    assert "someone else's" in lab.plan([{**A, "name": "x"}]).refusal("host")
    lab.apply([A])
    lab.apply([])
    assert list(lab.found["units"]) == ["llm-x.service"] and untouched(lab.plan([]))
    assert untouched(Lab(systemd=None).plan([]))


def test_stopped_stays_stopped_and_skips_the_checks(lab):
    lab.apply([A])
    assert lab.apply([{**A, "state": "stopped"}]).changes.stop == ["llm-a.service"]
    assert not lab.found["units"]["llm-a.service"]["enabled"]
    assert untouched(lab.plan([{**A, "state": "stopped"}]))
    assert untouched(lab.plan([{**A, "state": "stopped", "model": "/gone", "gpus": [9]}]))
    assert lab.plan([A]).changes.start == ["llm-a.service"]


@pytest.mark.parametrize("damage", [{"state": "stopped"}, {"state": "failed"}, {"enabled": False}])
def test_what_was_done_by_hand_is_repaired(lab, damage):
    lab.apply([A])
    lab.found["units"]["llm-a.service"].update(damage)
    assert lab.apply([A]).changes.summary and untouched(lab.plan([A]))


def test_a_driver_upgrade_changes_nothing():
    lab = Lab(cards(RTX3090, RTX3090), R535)
    lab.apply([A, B])
    lab.driver["version"] = R580
    assert untouched(lab.plan([A, B]))
    assert lab.plan([A, B], llm_refresh="a")["a"]["variant"] == "stock"


def test_a_revision_is_kept_and_needs_no_network_afterwards(lab):
    spec = [{"name": "a", "model": "org/repo"}]
    lab.hub = {("org/repo", "main"): ("1" * 40, "Qwen3-0.6B")}
    assert "download org/repo" in " ".join(lab.apply(spec).changes.summary)
    lab.hub = {}
    assert untouched(lab.plan(spec))
    lab.hub = {("org/repo", "main"): ("2" * 40, "Qwen3-0.6B"), ("org/repo", "v3"): ("3" * 40, "Qwen3-0.6B")}
    assert untouched(lab.plan(spec))
    assert lab.plan(spec, llm_refresh="a")["a"]["argv"][2].endswith("2" * 40)
    assert lab.plan([{**spec[0], "revision": "v3"}])["a"]["argv"][2].endswith("3" * 40)


def test_a_deleted_install_is_made_again(lab):
    lab.apply([B])
    compilers = next(folder for folder in lab.found["finished"] if "compilers" in folder)
    lab.found["finished"].remove(compilers)
    assert [job.folder for job in lab.plan([B]).changes.jobs] == [compilers]


def test_the_state_of_a_newer_release_is_not_overwritten(lab):
    lab.found["state"] = json.dumps({"format": 2})
    message = lab.plan([A]).refusal("host")
    assert STATE in message and "newer release" in message


def test_a_model_that_is_left_as_it_is_does_not_keep_an_old_key(lab):
    lab.apply([{**A, "gpus": [0]}], llm_api_key="old")
    assert lab.apply([{**A, "gpus": [5], "ignore": ["cards"]}], llm_api_key="new").changes.stop == ["llm-a.service"]
    assert lab.plan([{**A, "gpus": [0]}], llm_api_key="new").changes.start == ["llm-a.service"]


def test_a_dead_fabric_manager_blocks_no_edit_elsewhere():
    lab = Lab(cards(A100), fabric_manager="active")
    lab.apply([A])
    lab.machine["fabric_manager"] = "failed"
    plan = lab.plan([A, {**B, "gpus": "cpu"}])
    assert plan.changes.start == ["llm-b.service"] and "fabric manager" in plan.warnings("host")
