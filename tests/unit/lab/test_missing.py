"""What is missing from the inventory by accident removes nothing, and is named."""

import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.state_file import read_state
from ansible_collections.gpulab.llm.plugins.plugin_utils._lab.comparison import (
    check_last_replicas,
    check_names,
    summary_of,
)
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.undefined import check_unlisted
from labs import Hosts, Placed, entry
from planning import Lab
from simulation.hardware import RTX3090, cards

CHAT, OWN = entry("chat", "Qwen3-8B"), entry("own", "Qwen3-0.6B", gpus=[1])


@pytest.fixture
def hosts():
    lab = Hosts(a=[RTX3090, RTX3090], b=[RTX3090])
    lab.own["a"] = {"llm_models": [OWN]}
    lab.apply([{**CHAT, "among": "a"}])
    return lab


def test_a_host_keeps_the_labs_models_while_the_list_is_undefined(hosts):
    message = hosts["a"].plan([OWN]).refusal("input")
    assert "It has chat from the lab's list" in message and "`llm_lab_models: []`" in message


def test_and_its_own_while_theirs_is(hosts):
    hosts.own["a"] = {}
    placed = hosts.plan([CHAT])
    assert placed.where == {"chat": "a"} and "a" not in placed.shares
    assert "`llm_models: []`" in hosts["a"].plan({"llm_lab_models": [CHAT]}).refusal("input")


def test_an_empty_list_removes_them_and_can_then_be_taken_out(hosts):
    hosts.apply([])
    assert hosts.running() == {"own": "a"} and hosts["a"].plan([OWN]).ok


def test_a_model_can_go_from_one_list_to_the_other(hosts):
    assert hosts["a"].plan([OWN, CHAT]).ok
    hosts.own["a"] = {}
    assert hosts.plan([CHAT, entry("own", "Qwen3-0.6B")]).hosts["a"].ok


def test_a_host_with_neither_list_is_refused_only_under_the_name_that_has_models(hosts):
    state = read_state(hosts["a"].found["state"])
    assert ["`llm_lab_models: []`" in one.message for one in check_unlisted("a", state)] == [True]
    assert not [*check_unlisted("a-admin", state), *check_unlisted("b", read_state(hosts["b"].found["state"]))]


def test_the_lab_does_not_place_anew_what_a_host_without_the_list_has(hosts):
    reports = {"b": hosts.reports([CHAT])["b"]}
    (message,) = Placed(hosts.place(reports)).errors
    assert "a has chat from the lab's list" in message and "`llm_lab_models: []`" in message


def test_a_host_that_has_left_the_inventory_is_named(hosts):
    del hosts.hosts["a"]
    placed = hosts.plan([CHAT])
    assert placed.where == {"chat": "b"} and "a has left the inventory" in placed.warnings


def test_a_gateway_that_has_left_the_group_is_named_by_the_hosts_that_it_served():
    lab = Lab(cards(RTX3090))
    lab.apply([CHAT], gateways={"old": ["10.0.0.1"]})
    assert "has left" not in lab.plan([CHAT], gateways={"old": ["10.0.0.1"]}).warnings("exposure")
    assert "old has left the group" in lab.plan([CHAT], gateways={"new": ["10.0.0.2"]}).warnings("exposure")


def test_users_with_limits_beside_a_model_without_a_key_are_warned_of():
    users, lab = [{"name": "bob", "key": "sk-bob", "max_requests": 1}], Lab(cards(RTX3090))
    assert "can bypass" in lab.plan([CHAT], gateways={"lab": []}, llm_gateway_users=users).warnings("exposure")
    assert not lab.plan([CHAT], gateways={"lab": []}, llm_gateway_users=users, llm_api_key="k").warnings("exposure")


def summary(lab, models, name):
    lab.name = name
    return summary_of(lab.plan(models).plan)


def test_two_names_for_one_machine():
    lab = Lab(cards(RTX3090), identity="1")
    lab.apply([CHAT])
    both = {name: summary(lab, [CHAT], name) for name in ("lab", "twin")}
    assert ["lab and twin are one machine" in one.message for one in check_names(both, bool)] == [True]
    assert ["was set up as lab" in one.message for one in check_names({"twin": both["twin"]}, bool)] == [True]
    renamed, swapped = {"twin": both["twin"]}, {**both, "lab": {**both["lab"], "machine": "2"}}
    assert not [*check_names(renamed, lambda name: name != "lab"), *check_names(swapped, bool)]


@pytest.mark.parametrize(
    ("other", "warned"), [("live", False), ("outside", False), ("silent", True), ("waiting", True), ("none", False)]
)
def test_an_edit_of_the_last_live_replica_is_warned_of(other, warned):
    a, b = Lab(cards(RTX3090)), Lab(cards(RTX3090))
    for lab in (a, b):
        lab.apply([CHAT])
    if other == "waiting":
        b.processes, b.found["units"]["llm-chat.service"]["state"] = [], "failed"
        b.stranger(0, 20)
    labs = {"a": a, "b": b} if other in ("live", "waiting") else {"a": a}
    seen = {name: summary(lab, [{**CHAT, "context": 2048}], name) for name, lab in labs.items()}
    unseen = {"b": ["chat"]} if other in ("outside", "silent") else {}
    found = [one.message for one in check_last_replicas(seen, unseen, ["b"] if other == "silent" else [])]
    assert ["a restarts the last live replica of chat" in message for message in found] == ([True] if warned else [])


@pytest.mark.parametrize(
    ("variable", "value", "off"),
    [
        ("llm_api_key", "k", False),
        ("llm_allow_from", ["10.0.0.0/8"], False),
        ("llm_lending", {"groups": []}, False),
        ("llm_reserved_gpus", [1], []),
        ("llm_power_limits", [{"gpus": [0], "watts": 200}], []),
    ],
)
def test_what_protects_a_host_is_lifted_only_on_purpose(variable, value, off):
    lab = Lab(cards(RTX3090, RTX3090))
    models = [{**CHAT, "listen": "0.0.0.0", "ignore": "exposure"} if variable == "llm_allow_from" else CHAT]
    lab.apply(models, **{variable: value})
    assert f"`{variable}: {str(off).lower()}`" in lab.plan(models).refusal("input")
    assert lab.apply(models, **{variable: off}).changes.summary
    assert not lab.apply(models).changes.summary


def test_a_key_is_missed_only_by_a_model_that_stays_and_has_no_other():
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply([CHAT, OWN], llm_api_keys={"own": "k"})
    assert "own" in lab.plan([CHAT, OWN]).refusal("input")
    assert lab.plan([CHAT]).ok and lab.plan([CHAT, {**OWN, "state": "absent"}]).ok
    assert lab.plan([CHAT, OWN], llm_api_keys={"own": "k"}).ok


@pytest.mark.parametrize("common", ["k-all", False])
def test_a_model_loses_its_own_key_only_on_purpose(common):
    lab, models = Lab(cards(RTX3090, RTX3090)), [CHAT, OWN]
    lab.apply(models, llm_api_key=common, llm_api_keys={"own": "k-own"})
    message = lab.plan(models, llm_api_key=common).refusal("input")
    assert "`llm_api_keys: {}`" in message and "own" in message and "chat" not in message
    assert lab.apply(models, llm_api_key=common, llm_api_keys={}).changes.start == ["llm-own.service"]
    assert not lab.apply(models, llm_api_key=common).changes.summary


def test_the_common_key_changes_without_a_word_on_the_others():
    lab = Lab(cards(RTX3090))
    lab.apply([CHAT], llm_api_key="k-old")
    assert lab.apply([CHAT], llm_api_key="k-new").changes.start == ["llm-chat.service"]


def test_a_model_of_the_lab_does_not_take_the_common_key_of_another_host():
    lab = Hosts(a=[RTX3090], b=[RTX3090])
    lab.own = {name: {"llm_api_key": "k-all", "llm_api_keys": {"chat": "k-own"}} for name in "ab"}
    lab.apply([{**CHAT, "among": "a"}])
    assert "`llm_api_keys: {}`" in lab["b"].plan({"llm_lab_models": [CHAT]}, llm_api_key="k-all").refusal("input")


def test_a_key_that_was_typed_as_a_name_is_not_stored():
    lab = Lab(cards(RTX3090))
    lab.apply([CHAT], llm_api_keys={"sk-secret": "chat"})
    assert "sk-secret" not in lab.found["state"]


def without_own_keys(text):
    return json.dumps({key: value for key, value in json.loads(text).items() if key != "own_keys"})


@pytest.mark.parametrize("common", ["k-all", False])
@pytest.mark.parametrize("state", [without_own_keys, lambda _: ""], ids=["released", "lost"])
def test_a_state_that_does_not_tell_whose_key_is_its_own(state, common):
    lab, models = Lab(cards(RTX3090, RTX3090)), [CHAT, OWN]
    lab.apply(models, llm_api_key=common, llm_api_keys={"own": "k-own"})
    lab.found["state"] = state(lab.found["state"])
    message = lab.plan(models, llm_api_key=common).refusal("input")
    assert "`llm_api_keys: {}`" in message and "own" in message and "chat" not in message
    assert lab.plan([CHAT], llm_api_key=common).ok
    assert not lab.apply(models, llm_api_key=common, llm_api_keys={"own": "k-own"}).changes.start
    assert read_state(lab.found["state"]).own_keys == ["own"]


def test_a_model_that_gives_up_its_own_key_is_not_opened_by_an_undefined_common_one():
    lab = Lab(cards(RTX3090))
    lab.apply([CHAT], llm_api_key="k-all", llm_api_keys={"chat": "k-own"})
    assert "`llm_api_key: false`" in lab.plan([CHAT], llm_api_keys={}).refusal("input")
