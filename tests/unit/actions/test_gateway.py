import json

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.services import trusted_file
from ansible_collections.gpulab.llm.plugins.plugin_utils._changes.runtime import runtime_digest
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.gateway import bare
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_code, settings_files
from ansible_collections.gpulab.llm.plugins.plugin_utils._run.record import new_run


def agent(host, **changes):
    facts = {"port": 4001, "certificate": host, "addresses": [f"{host}.example"], "has_models": True, "machine": host}
    return {**facts, "trusted": {trusted_file("a"): "ours"}, **changes}


@pytest.fixture
def facts(play):
    """Of a gateway on `a` that is as its inventory says."""
    settings = Settings(gateway_api_key="k", allow_from=("10.0.0.0/8",))
    code = gateway_code("a", settings, runtime_digest())
    service = {
        "python": code["python"],
        "runtime": code["runtime"],
        "settings": settings_files(settings)["settings.json"],
    }
    found = {**bare(code, []), "service": service, "units": code["units"], "runtime": runtime_digest()}
    found |= {"is_enabled": True, "has_python": True, "has_account": True, "certificate": "ours"}
    play.gateway_group = ["a"]
    for own in play.own.values():
        own |= {"llm_gateway_api_key": "k", "llm_allow_from": ["10.0.0.0/8"], "llm_models": []}
    play.answers = {"gateway_facts": {"gateway": found}, "deploy": {"changed": False, "status": None}}
    play.answers["gateway_key"] = found
    return found


def deployed(play, asked):
    play.task("_gateway_plan", "a")
    play.task("_gateway_work", "a")
    own = {**play.task("_gateway_key", "a", gateway="a"), "trusting": {"a": agent("a")}}
    return play.step("_gateway", "a", own=own, asked=[{"item": "b", **asked}])


def hosts_sent(play):
    return [host["name"] for host in json.loads(play.calls[-1][2]["spec"]["files"]["hosts.json"])["hosts"]]


@pytest.mark.parametrize(("listen", "early"), [("0.0.0.0", ["settings.json"]), ("127.0.0.1", [])])
def test_a_filter_is_not_dropped_before_the_gateway_has_its_new_address(play, facts, listen, early):
    play.own["a"]["llm_allow_from"] = False
    play.own["a"]["llm_gateway_listen"] = listen
    assert play.task("_gateway_plan", "a")["gateway"]["early_files"] == early


def test_only_the_hosts_that_may_lack_the_certificate_are_asked(play, facts):
    play.task("_gateway_plan", "a")
    play.own["a"]["_llm_run"]["agent"] = agent("a")
    for surveyed, asked in [(agent("b"), []), (agent("b", trusted={}), ["b"]), (None, ["b"])]:
        play.own["b"]["_llm_run"] = {**new_run(), "agent": surveyed}
        assert play.task("_gateway_key", "a", gateway="a")["ask"] == asked


def test_a_silent_host_stays_known(play, facts):
    # The gateway has learnt of it since its plan.
    play.answers["gateway_key"] = {**facts, "hosts": [{"name": "b", "address": "b.example:4001", "certificate": "b"}]}
    deployed(play, {"unreachable": True})
    assert hosts_sent(play) == ["a", "b"]


def test_a_missing_account_is_made_again(play, facts):
    facts["has_account"] = False
    play.task("_gateway_plan", "a")
    assert play.task("_gateway_work", "a")["work"]["accounts"] == ["gpulab-gateway"]


def test_two_names_for_one_machine_are_refused(play, facts):
    assert deployed(play, {"agent": agent("b", machine="a")})["failed"] and play.calls[-1][1] != "deploy"


@pytest.mark.parametrize("answer", [{"agent": agent("b", port=None)}, {"failed": False, "msg": "No sudo."}])
def test_an_nginx_stays_while_a_host_of_its_models_has_no_agent(play, facts, answer):
    facts |= {"is_nginx": True, "models": {"b": ["chat"]}}
    assert deployed(play, answer)["failed"] and play.calls[-1][1] != "deploy"


def test_and_the_way_to_each_agent_is_tried_first(play, facts):
    facts |= {"is_nginx": True, "models": {"b": ["chat"]}}
    deployed(play, {"agent": agent("b")})
    assert [host["address"] for host in play.calls[-1][2]["must_reach"]] == ["b.example:4001"]


def test_no_model_leaves_a_host_behind_an_nginx(play, facts):
    assert play.task("_gateway_hosts", "b", gateway="a", own={"is_nginx": True}, asked=[])["failed"]


def test_an_undefined_filter_fails_the_plan(play, facts):
    del play.own["a"]["llm_allow_from"]
    facts["guards"]["filter"] = True
    assert play.task("_gateway_plan", "a")["failed"]
