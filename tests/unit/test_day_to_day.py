"""A second run: what is held, and what changes."""

import json

import pytest
from planning import STATE, Lab
from simulation.hardware import A100, GIB, R535, R580, RTX3090, cards

M = "/srv/models/"
A, B = {"name": "a", "model": M + "Qwen3-0.6B"}, {"name": "b", "model": M + "Llama-8B-Q4_K_M.gguf"}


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


def test_a_stranger_that_comes_and_goes_restarts_nothing():
    lab = Lab(cards(RTX3090)).stranger(0, 8)
    lab.apply([A])
    lab.processes.pop(0)
    assert untouched(lab.plan([A]))
    lab.processes = [(*process[:4], 5 * GIB) for process in lab.processes]  # it uses less than it may
    assert untouched(lab.stranger(0, 18).plan([A]))


def test_a_newcomer_shrinks_a_model_only_where_it_must_and_says_so():
    lab = Lab(cards(RTX3090))
    before = lab.apply([A])["a"]["memory"]["budget"]
    plan = lab.apply([A, B])
    assert f"from {before / GIB:.2f} GiB to {plan['a']['memory']['budget'] / GIB:.2f} GiB" in plan.warnings("memory")
    assert untouched(lab.plan([A, B]))


def test_what_the_user_wrote_never_shrinks():
    lab, pinned = Lab(cards(RTX3090)), {**A, "memory": "21G"}
    lab.apply([pinned])
    plan = lab.plan([pinned, B])
    assert "a takes" in plan.refusal("memory") and plan["a"]["memory"]["budget"] == pytest.approx(21 * GIB, rel=0.001)


def test_a_model_moves_only_for_one_that_would_be_refused():
    lab, large = Lab(cards(RTX3090, RTX3090)), {"name": "a", "model": M + "Qwen3-8B"}
    assert lab.apply([large]).cards("a") == [0]
    plan = lab.plan([large, {**large, "name": "b", "gpus": [0]}])
    assert plan.cards("a") == [1] and "moves from card 0 to card 1" in plan.warnings("cards")


def test_a_port_is_held(lab):
    lab.apply([B])
    assert lab.apply([A, B])["b"]["port"] == 8000
    plan = lab.plan([{**A, "port": 8000}, B])
    assert "from 8000 to 8001" in plan.warnings("port") and sorted(plan.changes.stop) == [
        "llm-a.service",
        "llm-b.service",
    ]


def test_an_index_stays_with_its_card_until_refreshed(lab):
    pinned = [{**A, "gpus": [0]}]
    lab.apply(pinned, llm_reserved_gpus=[2])
    lab.cards = [card._replace(bus=3 + index) for index, card in enumerate(lab.cards[::-1])]
    plan = lab.plan(pinned, llm_reserved_gpus=[2])
    assert untouched(plan) and "llm_refresh=a" in plan.warnings("cards")
    assert lab.plan(pinned, llm_refresh="a").cards("a") == [2]
    assert lab.plan([{**A, "gpus": [1]}]).cards("a") == [1]


@pytest.mark.parametrize("gpus", [{}, {"gpus": [0]}])
def test_a_dead_card_keeps_its_model_down_and_blocks_no_edit(lab, gpus):
    models = [{**A, **gpus}, {**B, "gpus": [1]}]
    assert lab.apply(models).cards("a") == [0]
    lab.cards[0] = lab.cards[0]._replace(state="lost")
    lab.found["units"]["llm-a.service"]["state"] = "failed"
    plan = lab.apply([models[0], {**models[1], "context": 2048}])
    assert plan.changes.start == ["llm-b.service"] and "stays as it is" in plan.warnings("cards")
    if gpus:
        lab.plan([{**models[0], "context": 2048}]).refusal("cards")
    else:
        assert lab.plan(models, llm_refresh="a").cards("a") == [2]


def test_a_driver_upgrade_changes_nothing():
    lab = Lab(cards(RTX3090, RTX3090), R535)
    lab.apply([A, B])
    lab.driver["version"] = R580
    assert untouched(lab.plan([A, B]))
    assert lab.plan([A, B], llm_refresh="a")["a"]["variant"] == "stock"


def test_a_revision_is_held_and_needs_no_network_afterwards(lab):
    spec = [{"name": "a", "model": "org/repo"}]
    lab.hub = {("org/repo", "main"): ("1" * 40, "Qwen3-0.6B")}
    assert "download org/repo" in " ".join(lab.apply(spec).changes.summary)
    lab.hub = {}
    assert untouched(lab.plan(spec))
    lab.hub = {("org/repo", "main"): ("2" * 40, "Qwen3-0.6B"), ("org/repo", "v3"): ("3" * 40, "Qwen3-0.6B")}
    assert untouched(lab.plan(spec))
    assert lab.plan(spec, llm_refresh="a")["a"]["argv"][2].endswith("2" * 40)
    assert lab.plan([{**spec[0], "revision": "v3"}])["a"]["argv"][2].endswith("3" * 40)


def test_the_disk_is_checked_before_a_download(lab):
    lab.hub = {("org/repo", "main"): ("1" * 40, "Qwen3-8B")}
    lab.found["disks"]["weights"] = {"device": 2, "free": 10 * GIB}
    message = lab.plan({"model": "org/repo"}).refusal("host")
    assert "10.00 GiB free" in message and "llm_weights_dir" in message and "llm_prefix" not in message


def test_a_deleted_install_is_made_again(lab):
    lab.apply([B])
    compilers = next(folder for folder in lab.found["finished"] if "compilers" in folder)
    lab.found["finished"].remove(compilers)
    assert [job.folder for job in lab.plan([B]).changes.jobs] == [compilers]


def test_the_state_of_a_newer_release_is_not_overwritten(lab):
    lab.found["state"] = json.dumps({"format": 2})
    message = lab.plan([A]).refusal("host")
    assert STATE in message and "newer release" in message


@pytest.mark.parametrize("edit", [{"llm_api_key": "k"}, {"llm_device_filter": False}])
def test_a_model_that_restarts_gets_only_what_is_free_by_then(edit):
    lab = Lab(cards(RTX3090))
    lab.apply([A])
    lab.processes = [(*process[:4], 19 * GIB) for process in lab.processes]
    plan = lab.stranger(0, 4).plan([A], **edit)
    assert float(plan.flag("--gpu-memory-utilization", "a")) < 19 / 23.56 and "goes from" in plan.warnings("memory")


@pytest.mark.parametrize("state", ["starting", "failed"])
def test_a_model_that_keeps_failing_holds_nothing(state):
    lab = Lab(cards(RTX3090))
    lab.apply([A])
    lab.processes, lab.found["units"]["llm-a.service"]["state"] = [], state
    assert "pid 4242" in lab.stranger(0, 21).plan([A]).refusal("memory")


def test_a_flag_that_takes_no_memory_keeps_the_context():
    lab, spec = Lab(cards(RTX3090)), {"name": "a", "model": M + "Qwen3-8B"}
    context = lab.apply([spec])["a"]["context"]
    assert lab.stranger(0, 1.2).plan([{**spec, "args": "--seed 1"}])["a"]["context"] == context
    longer_batches = lab.plan([{**spec, "args": "--max-num-batched-tokens 20000"}])
    assert f"from {context} to {longer_batches['a']['context']}" in longer_batches.warnings("memory")


def test_a_model_that_is_left_as_it_is_does_not_keep_an_old_key(lab):
    lab.apply([{**A, "gpus": [0]}], llm_api_key="old")
    assert lab.apply([{**A, "gpus": [5], "ignore": ["cards"]}], llm_api_key="new").changes.stop == ["llm-a.service"]
    assert lab.plan([{**A, "gpus": [0]}], llm_api_key="new").changes.start == ["llm-a.service"]


def test_no_edit_moves_a_model_silently(lab):
    lab.apply([A])
    assert "moves from card 0 to card 1" in lab.plan([A], llm_reserved_gpus=[0]).warnings("cards")
    lab.cards, lab.driver = [], {"state": "absent", "version": None}
    assert "llm_refresh=a" in lab.plan([{**A, "port": 9000}]).refusal("cards")
    assert lab.plan([{**A, "gpus": "cpu"}]).ok


def test_a_dead_fabric_manager_blocks_no_edit_elsewhere():
    lab = Lab(cards(A100), fabric_manager="active")
    lab.apply([A])
    lab.machine["fabric_manager"] = "failed"
    plan = lab.plan([A, {**B, "gpus": "cpu"}])
    assert plan.changes.start == ["llm-b.service"] and "fabric manager" in plan.warnings("host")
