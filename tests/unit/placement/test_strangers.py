"""Someone else's process never moves or shrinks a deployed model. That model waits, and other edits go ahead."""

import pytest
from labs import Hosts, entry
from planning import Lab
from simulation.hardware import GIB, RTX3090, V100, cards

BIG = entry("big", "Qwen3-8B", gpu_count=1)
NAP = {**BIG, "state": "on_demand"}
OTHER = entry("other", "Qwen3-0.6B", gpus="cpu", context=512)
EDITED = {**OTHER, "context": 1024}


def taken(lab, gib, *, state=None, serial=0):
    """A stranger comes while the model holds nothing."""
    lab.processes = [process for process in lab.processes if process[3] != "llm-big.service"]
    unit = lab.found["units"]["llm-big.service"]
    unit.update(state=state or "stopped", load_failed=not state)
    return lab.stranger(serial, gib)


def unit_of(lab):
    return "".join(unit["text"] for name, unit in sorted(lab.found["units"].items()) if name.startswith("llm-big"))


def leave(lab):
    lab.processes = [process for process in lab.processes if process[3]]


@pytest.mark.parametrize("gib", [4, 20])
@pytest.mark.parametrize("spare", [[], [RTX3090], [V100]], ids=["alone", "a like card", "a V100"])
@pytest.mark.parametrize(("model", "state"), [(NAP, None), (BIG, "failed"), (BIG, "starting")])
def test_it_waits_and_another_edit_goes_ahead(model, state, spare, gib):
    lab = Lab(cards(RTX3090, *spare))
    planned, before = lab.apply([model, OTHER])["big"], unit_of(lab)
    plan = taken(lab, gib, state=state).apply([model, EDITED])
    assert plan["big"]["unit"] == planned["unit"] and unit_of(lab) == before
    assert plan.changes.stop == plan.changes.start == ["llm-other.service"] and not plan.changes.queue
    assert plan.plan.awaited == ["other"]
    assert "pid 4242" in plan.warnings("memory") and "-e llm_refresh=big" in plan.warnings("memory")
    assert not lab.plan([model, EDITED]).changes.summary


def test_a_refresh_moves_it():
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([NAP])
    assert taken(lab, 20).plan([NAP], llm_refresh="big").cards("big") == [1]


@pytest.mark.parametrize("edit", [{"args": "--seed 1"}, {"concurrency": 4}, {"context": 8192}, {"port": 9000}])
@pytest.mark.parametrize("spare", [[], [V100]])
def test_its_own_edit_waits_until_the_stranger_has_left(edit, spare):
    lab = Lab(cards(RTX3090, *spare))
    lab.apply([NAP, OTHER])
    before = unit_of(lab)
    plan = taken(lab, 20).apply([{**NAP, **edit}, EDITED])
    assert plan.changes.stop == plan.changes.start == ["llm-other.service"] and unit_of(lab) == before
    leave(lab)
    plan = lab.apply([{**NAP, **edit}, EDITED])
    assert plan.cards("big") == [0] and unit_of(lab) != before and "big" in plan.plan.awaited


def test_a_running_model_is_not_stopped_for_an_edit_that_could_not_start():
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([BIG])
    lab.processes = [(*process[:4], 19 * GIB) for process in lab.processes]
    plan = lab.stranger(0, 4).plan([{**BIG, "args": "--seed 1"}])
    assert plan.ok and not plan.changes.summary and "Its edit waits" in plan.warnings("memory")


@pytest.mark.parametrize("model", [BIG, NAP])
def test_a_new_key_does_not_wait(model):
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([model], llm_api_key="old")
    before = unit_of(lab)
    plan = taken(lab, 20, state="running" if model is NAP else "failed").apply([model], llm_api_key="new")
    assert [key["model"] for key in plan.changes.keys] == ["big"] and plan.changes.stop == ["llm-big.service"]
    assert plan.changes.queue == ["llm-big.service"] and not plan.changes.start
    assert unit_of(lab) == before


OPEN = {"listen": "0.0.0.0", "ignore": ["exposure"]}


@pytest.mark.parametrize("model", [BIG, NAP])
@pytest.mark.parametrize(
    ("edit", "variables"),
    [({}, {"llm_api_key": "k"}), ({}, {"llm_allow_from": ["10.0.0.0/8"]}), ({"listen": "127.0.0.1"}, {})],
)
def test_a_model_whose_edit_shuts_clients_out_does_not_come_back_open(model, edit, variables):
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([{**model, **OPEN}])
    wanted = [{**model, **OPEN, **edit}]
    taken(lab, 20, state="failed").apply(wanted, **variables)
    ours = [unit for name, unit in lab.found["units"].items() if name.startswith("llm-big")]
    assert ours and all(unit["state"] == "stopped" and not unit["enabled"] for unit in ours)
    assert not lab.plan(wanted, **variables).changes.start
    leave(lab)
    plan = lab.plan(wanted, **variables)
    assert plan.cards("big") == [0] and "llm-big.service" in plan.changes.start


@pytest.mark.parametrize("state", ["started", "on_demand"])
def test_a_new_model_goes_where_memory_is_really_free(state):
    lab = Lab(cards(RTX3090, V100))
    lab.apply([NAP])
    plan = taken(lab, 20, state="running").plan([NAP, entry("new", "Llama-8B-Q4_K_M.gguf", state=state)])
    assert plan.ok and (plan.cards("big"), plan.cards("new")) == ([0], [1])


def test_a_stranger_on_the_spare_card_does_not_push_a_newcomer_into_a_deployed_model():
    lab, models = Lab(cards(RTX3090, RTX3090)), [BIG, entry("new", "Qwen3-0.6B")]
    before = lab.apply([BIG])["big"]
    plan = lab.stranger(1, 23).plan(models)
    assert plan["big"]["unit"] == before["unit"] and plan.refusal("memory")
    assert "-e llm_refresh=big" in plan.warnings("memory")
    assert lab.plan(models, llm_refresh="big").ok


def test_a_desktop_does_not_keep_a_model_from_making_room_or_from_being_edited():
    lab, small = Lab(cards(RTX3090)).stranger(0, 0.8, "Xorg"), entry("big", "Qwen3-0.6B")
    before = lab.apply([small])["big"]["memory"]["budget"]
    lab.stranger(0, 0.7, "firefox", pid=9)
    assert "llm-big.service" in lab.plan([{**small, "context": 4096}]).changes.start
    plan = lab.plan([small, entry("new", "Llama-8B-Q4_K_M.gguf")])
    assert plan.ok and plan["big"]["memory"]["budget"] < before


def test_a_model_that_has_never_answered_is_placed_anew():
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([BIG], failing=["big"])
    assert lab.stranger(0, 20).plan([BIG]).cards("big") == [1]


@pytest.mark.parametrize("edit", [{}, {"context": 4096}, {"args": "--seed 1"}])
def test_a_model_of_the_lab_stays_on_its_host(edit):
    hosts = Hosts(a=[RTX3090], b=[RTX3090])
    assert hosts.apply([NAP]).where == {"big": "a"}
    taken(hosts["a"], 20)
    placed = hosts.plan([{**NAP, **edit}])
    assert placed.where == {"big": "a"} and placed.hosts["a"].ok and not placed.hosts["a"].changes.start
