"""The replicas of a name are never all down in a run."""

import itertools

from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.waves import names_at_risk, waves_of
from hypothesis import given
from hypothesis import strategies as st
from planning import Lab
from simulation.hardware import RTX3090, cards

PAIR = [
    {"name": name, "model": "/srv/models/Qwen3-8B", "gpus": [n], "served_names": ["chat"]}
    for n, name in enumerate("ab")
]


def step(down="", up="", spans=False):
    return {"down": list(down), "up": {f"llm-{name}.service": [name] for name in up}, "spans": spans}


def steps(before, after):
    lab = Lab(cards(RTX3090, RTX3090))
    lab.apply(before)
    return lab.plan(after).plan.work(lab.settings.places)["steps"]


def test_two_replicas_on_one_host_restart_one_after_the_other():
    first, second = steps(PAIR, [{**model, "args": "--seed 1"} for model in PAIR])
    for step, unit in [(first, "llm-a.service"), (second, "llm-b.service")]:
        assert step["stops"] == [step["start"]] == [[file["path"][-13:] for file in step["files"]]] == [[unit]]
    assert (first["awaited"], second["awaited"]) == (["a"], ["b"])


def test_one_step_is_enough_while_a_replica_stays_up():
    assert len(steps(PAIR, [PAIR[0], {**PAIR[1], "args": "--seed 1"}])) == 1


def test_a_replaced_model_goes_only_after_its_successor_answers_unless_that_needs_its_card():
    first, second = steps([{**PAIR[0], "port": 9000}], PAIR[1:])
    assert (first["stops"], first["start"], second["stops"]) == ([], ["llm-b.service"], [["llm-a.service"]])
    assert len(steps([{**PAIR[0], "port": 9000}], [{**PAIR[1], "gpus": [0]}])) == 1


@given(st.lists(st.sets(st.sampled_from("xyz")), min_size=1, max_size=9))
def test_each_name_keeps_a_replica_in_every_wave(names_by_host):
    hosts = {f"h{n}": [step(names, names)] for n, names in enumerate(names_by_host)}
    waves = waves_of(hosts)
    for name, wave in itertools.product("xyz", range(len(hosts))):
        replicas = [waves[host][0] for host, (one,) in hosts.items() if name in one["down"]]
        assert replicas.count(wave) <= max(len(replicas) // 2, 1)


def test_hosts_with_no_name_in_common_go_at_once():
    assert waves_of({"a": [step("x", "x")], "b": [step("y", "y")], "c": [step("z")], "d": [step("z")]}) == {
        host: [0] for host in "abcd"
    }


def test_a_replica_is_added_first_and_removed_last():
    assert waves_of({"a": [step("x")], "b": [step("x", "x")], "c": [step("", "x")]}) == {"a": [2], "b": [1], "c": [0]}


def test_the_nodes_of_one_model_start_together():
    assert waves_of({host: [step("x", "x", spans=True)] for host in "ab"}) == {"a": [0], "b": [0]}


def test_a_failed_replica_stops_the_next_unless_it_was_down_before():
    restart, failed = step("x", "x"), ["llm-x.service"]
    assert names_at_risk(restart, restart, failed) == names_at_risk(step("x"), step("", "x"), failed) == ["x"]
    assert names_at_risk(restart, restart, []) == names_at_risk(restart, step("", "x"), failed) == []
