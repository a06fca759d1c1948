"""What a plan makes of `llm_lending`, and of loans."""

import pytest
from labs import Hosts, entry
from planning import UNITS, Lab
from simulation.hardware import A6000, RTX3060, RTX3090, cards

UNIT, LENDING = "gpulab-lending.service", {"groups": ["research"]}
CHAT, NAP = entry("chat", "Qwen3-8B", gpus=[0]), entry("nap", "Qwen3-0.6B", gpus=[1], state="on_demand")


def lend(lab, *serials):
    """The borrower fills those cards, and the models have left them."""
    loans = {lab.cards[serial].uuid: {"user": "ann", "until": None, "overdue": False} for serial in serials}
    lab.found["lending"] = {"loans": loans, "in_use": {}}
    lab.processes = [one for one in lab.processes if one[0] not in serials and one[3]]
    for serial in serials:
        lab.stranger(serial, lab.cards[serial].total / 2**30 - 0.5)


@pytest.fixture
def lab():
    made = Lab(cards(RTX3090, RTX3090, RTX3090))
    made.apply([CHAT, NAP], llm_lending=LENDING)
    return made


def test_lending_begins_and_ends_without_a_restart_and_keeps_its_cards_by_uuid():
    lab, lending = Lab(cards(RTX3090, RTX3090)), {"gpus": [1], "groups": "a, b", "longest": "2 days"}
    lab.apply([CHAT])
    assert lab.apply([CHAT], llm_lending=lending).changes.start == [UNIT]
    assert f"--card={lab.cards[1].uuid} --group=a --group=b --longest=172800" in lab.found["units"][UNIT]["text"]
    lab.cards.reverse()
    assert not lab.plan([CHAT], llm_lending=lending).changes.summary
    ended = lab.plan([CHAT], llm_lending=False).changes
    assert ended.stop == [UNIT] and UNITS + UNIT in ended.remove


@pytest.mark.parametrize(
    ("lending", "words"),
    [({"gpus": [0]}, "needs `groups`"), ({"group": "a"}, "Did you mean `groups`"), (True, "must be a mapping"),
     ({**LENDING, "longest": 7}, "needs its unit"), ({**LENDING, "gpus": None}, "is empty"),
     ({**LENDING, "gpus": 2}, "an index or a count")],
)  # fmt: skip
def test_a_mistake_is_named(lab, lending, words):
    assert words in lab.plan([CHAT], llm_lending=lending).refusal("input")


def test_a_group_that_the_host_lacks_is_refused(lab):
    lab.found["unknown_groups"] = ["reserch"]
    assert "no group `reserch`" in lab.plan([CHAT], llm_lending={"groups": ["reserch"]}).refusal("input")


def test_a_loan_changes_nothing(lab):
    lend(lab, 0, 1, 2)
    plan = lab.plan([CHAT, NAP], llm_lending=LENDING)
    assert plan.ok and not plan.changes.summary and not plan.problems


@pytest.mark.parametrize("edit", [{"env": {"A": "1"}}, {"context": 2048}, {"gpus": [2]}])
def test_an_edit_of_a_lent_model_waits_for_the_next_run_and_others_go_ahead(lab, edit):
    lend(lab, 0)
    edited = [{**CHAT, **edit}, {**NAP, "context": 1024}]
    during = lab.apply(edited, llm_lending=LENDING)
    assert during.changes.start == ["llm-nap.service"] and "llm-chat.service" not in during.changes.stop
    assert "Its edit waits, since card 0 (NVIDIA GeForce RTX 3090) is lent to ann" in during.warnings("cards")
    lend(lab)
    assert lab.apply(edited, llm_lending=LENDING).changes.start == ["llm-chat.service"]


def test_an_edit_that_waits_changes_no_neighbours_unit():
    lab, models = Lab(cards(A6000)), [entry(name, "Qwen3-0.6B", memory="8G") for name in "ab"]
    lab.apply(models, llm_lending=LENDING)
    lend(lab, 0)
    assert not lab.plan([{**models[0], "env": {"A": "1"}}, models[1]], llm_lending=LENDING).changes.files


def test_a_model_that_needs_the_room_of_an_edit_that_waits_waits_too():
    lab, wide = Lab(cards(A6000, A6000)), entry("wide", "Qwen3-8B", gpus=[0, 1], memory="40G")
    lab.apply([wide], llm_lending=LENDING)
    lend(lab, 0)
    plan = lab.plan([{**wide, "memory": "16G"}, entry("new", "Qwen3-8B", gpus=[1], memory="24G")], llm_lending=LENDING)
    assert plan.ok and not plan.changes.start and "needs the room" in plan.warnings("cards")


def test_a_new_model_over_two_hosts_waits_on_both_for_a_loan_on_one():
    labs, models = {name: Lab(cards(A6000)) for name in "ab"}, [entry("wide", "gemma-3-27b-it", hosts=["a", "b"])]
    for number, (name, lab) in enumerate(labs.items(), 1):
        lab.name, lab.found["addresses"] = name, {f"192.0.2.{number}": "eno1"}
    lend(labs["a"], 0)
    peers = {name: lab.plan(models).plan.nodes(lab.settings) for name, lab in labs.items()}
    plans = [lab.plan(models, peers=peers) for lab in labs.values()]
    assert all(plan.ok and not plan.changes.start and "is lent" in plan.warnings("cards") for plan in plans)


def test_a_lent_model_takes_a_new_key_and_can_be_stopped_or_removed(lab):
    lend(lab, 0, 1)
    keyed = lab.plan([CHAT, NAP], llm_lending=LENDING, llm_api_key="sk-new")
    assert keyed.ok and len(keyed.changes.keys) == 2 and not keyed.changes.start
    assert {"llm-chat.service", "llm-nap.service"} <= {
        *lab.plan([{**CHAT, "state": "stopped"}], llm_lending=LENDING).changes.stop
    }


def test_a_new_model_takes_another_card_or_else_waits(lab):
    new = entry("new", "Qwen3-0.6B")
    lend(lab, 0, 1)
    assert lab.plan([CHAT, NAP, new], llm_lending=LENDING).cards("new") == [2]
    lend(lab, 1, 2)
    plan = lab.apply([CHAT, NAP, entry("new", "Qwen3-8B")], llm_lending=LENDING)
    assert not plan.changes.start and "It waits, since" in plan.warnings("cards")
    lend(lab)
    assert lab.apply([CHAT, NAP, entry("new", "Qwen3-8B")], llm_lending=LENDING).changes.start == ["llm-new.service"]


@pytest.mark.parametrize("lender", "ab")
def test_a_sole_replica_keeps_off_a_host_that_lends(lender):
    lab = Hosts(a=[RTX3090], b=[A6000])
    lab.own[lender] = {"llm_lending": LENDING}
    assert lab.plan([entry("chat", "Qwen3-8B")]).where == {"chat": "ab".replace(lender, "")}


@pytest.mark.parametrize(
    ("kinds", "lendable", "card"), [([RTX3090] * 2, 0, 1), ([RTX3090] * 2, 1, 0), ([RTX3090, RTX3060], 0, 0)]
)
def test_and_off_a_lendable_card_where_it_fits_another(kinds, lendable, card):
    lab = Hosts(a=kinds)
    lab.own["a"] = {"llm_lending": {**LENDING, "gpus": [lendable]}}
    assert lab.plan([entry("chat", "Qwen3-8B")]).hosts["a"].cards("chat") == [card]


def test_the_labs_models_stay_through_a_loan_and_a_new_one_goes_elsewhere():
    lab, models = Hosts(a=[A6000], b=[A6000]), [entry("chat", "Qwen3-8B", among="a", memory="20G")]
    lab.apply(models, llm_lending=LENDING)
    lend(lab["a"], 0)
    placed = lab.apply([{**models[0], "context": 2048}, entry("new", "Qwen3-0.6B")], llm_lending=LENDING)
    assert placed.where == {"chat": "a", "new": "b"} and not placed.hosts["a"].changes.start
    lend(lab["b"], 0)
    placed = lab.apply([*models, entry("new", "Qwen3-0.6B"), entry("late", "Qwen3-0.6B")], llm_lending=LENDING)
    assert not any(plan.changes.start for plan in placed.hosts.values())
