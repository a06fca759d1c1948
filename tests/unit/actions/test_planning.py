import json

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.record import HostRun
from labs import entry

CHAT = entry("chat", "Qwen3-8B")


@pytest.mark.parametrize(
    "variables", [{}, {"llm_models": [CHAT]}, {"llm_lab_models": [CHAT]}, {"llm_models": 5}, {"llm_lab_models": 5}]
)
def test_the_record_has_one_shape_whatever_the_inventory(play, variables):
    assert [run.keys() - {"changed"} for run in play.planned(**variables).values()] == [{*HostRun.__annotations__}] * 2


def test_an_unchanged_host_has_no_work_and_says_where_its_model_answers(play, capsys):
    play["a"].apply([CHAT])
    runs = play.planned(llm_models=[CHAT])
    assert (runs["a"]["work"]["summary"], bool(runs["b"]["work"]["summary"])) == ([], True)
    assert play.step("_publish", "a")["is_finished"] and "chat answers at http://" in capsys.readouterr().out


def test_an_error_waits_for_its_task_whose_result_is_short(play, capsys):
    run = play.planned(llm_models=[{**CHAT, "gpus": [7]}])["a"]
    assert run["has_failed"] and not run["work"]["summary"] and "Error" not in capsys.readouterr().out
    assert play.step("_fail", "a") == {"changed": False, "failed": True, "msg": "See the error of a above."}
    assert "Error: a: model chat" in capsys.readouterr().out


def test_an_error_of_the_lab_is_printed_once_and_fails_each_host(play, capsys):
    play.planned(llm_lab_models=[{**CHAT, "replicas": 3}])
    assert [play.step("_fail", host)["msg"] for host in "ab"] == ["See the error of the lab above."] * 2
    assert capsys.readouterr().out.count("Error:") == 1


def test_hosts_outside_the_run_are_asked_only_while_a_replica_has_no_host(play):
    play.batch = ["a"]
    play.planned(llm_lab_models=[CHAT])
    assert play.lab["ask"] == ["b"]
    play.apply([CHAT])
    play.planned()
    assert play.lab["ask"] == []


def test_the_nodes_of_a_model_are_planned_with_each_others_addresses(play):
    for number, host in enumerate("ab", 1):
        play[host].found["addresses"] = {f"192.0.2.{number}": "eno1"}
    runs = play.planned(llm_models=[{**CHAT, "hosts": ["a", "b"]}])
    assert [run["errors"] for run in runs.values()] == [[], []]
    assert "192.0.2.1" in json.dumps(runs["b"]["work"]["steps"][0]["files"])


@pytest.fixture
def moving(play):
    play.apply([{**CHAT, "among": "a"}])
    assert play.planned(llm_lab_models=[{**CHAT, "among": "b"}])["a"]["leaving"] == ["chat"]
    return play


def test_a_moved_model_goes_only_once_it_has_answered_on_its_new_host(moving):
    assert not moving.step("_plan_leaving", "a")["work"]["summary"]
    moving.step("_publish", "b")
    run = moving.step("_plan_leaving", "a")
    assert (run["work"]["steps"][0]["stops"], run["leaving"]) == ([["llm-chat.service", "llm.target"]], [])


def test_it_stays_until_an_nginx_gateway_is_replaced(moving):
    moving.step("_publish", "b")
    moving.gateway_group, moving.own["b"]["_llm_run"]["gateway"] = ["b"], {"facts": {"is_nginx": True}}
    assert not moving.step("_plan_leaving", "a")["work"]["summary"]


def test_two_names_for_one_machine_stop_the_run(play):
    play["a"].machine["identity"] = play["b"].machine["identity"] = "same"
    play.planned(llm_models=[CHAT])
    assert play.task("_compare", "a", lab=play.lab)["failed"]
