"""The agent of a host whose lab has a gateway."""

import json

import pytest
from ansible_collections.gpulab.llm.plugins.plugin_utils._planner.share import Share
from labs import entry
from planning import Lab, bundle_holding
from simulation.hardware import RTX3090, cards

MODELS, SOCKET = [entry("m", "Qwen3-8B", listen="0.0.0.0")], "gpulab-agent.socket"
GATEWAYS = {"g": ["192.0.2.9"]}
USUAL = {"llm_api_key": "k", "gateways": GATEWAYS}


@pytest.fixture
def lab():
    return Lab(cards(RTX3090))


def socket_of(lab, **variables):
    lab.apply(MODELS, llm_api_key="k", **variables)
    return lab.found["units"].get(SOCKET, {}).get("text", "")


def test_it_admits_the_gateways_alone_and_remembers_one_that_is_silent(lab):
    text = socket_of(lab, gateways=GATEWAYS)
    assert "ListenStream=0.0.0.0:4001\n" in text and "IPAddressDeny=any\nIPAddressAllow=192.0.2.9\n" in text
    lab.found["ports"] = [4001]
    assert socket_of(lab, gateways={"g": []}) == text
    assert "IPAddressAllow=127.0.0.1\n" in socket_of(lab, gateways={"lab": []})


def test_a_host_without_a_gateway_has_nothing_of_it(lab):
    assert "relay" not in str(lab.plan(MODELS, llm_api_key="k", llm_status_port=False).changes)
    assert socket_of(lab, gateways=GATEWAYS) and not socket_of(lab)


def test_it_is_deployed_once_and_again_when_it_is_stopped_or_behind(lab):
    assert lab.apply(MODELS, **USUAL).changes.agent and not lab.plan(MODELS, **USUAL).changes.summary
    lab.found["services"]["agent"]["is_loaded"] = False
    changes = lab.apply(MODELS, **USUAL).changes
    assert changes.agent and not changes.stop
    lab.found["units"]["gpulab-agent.service"]["state"] = "stopped"
    assert lab.plan(MODELS, **USUAL).changes.agent


def test_a_port_that_is_taken_or_turned_off_is_refused_with_the_way_out(lab):
    assert "Take the line out" in lab.plan(MODELS, **USUAL, llm_status_port=False).refusal("input")
    lab.found["ports"] = [4001]
    assert "llm_status_port" in lab.plan(MODELS, **USUAL).refusal("port")


def test_a_failed_install_leaves_the_old_agent_and_holds_back_no_model(lab):
    lab.apply(MODELS, **USUAL)
    old = lab.found["services"]["agent"]["python"] = "/opt/gpulab/installs/relay-000000000000"
    lab.found["made"].append(old)
    lab.found["finished"] = [folder for folder in lab.found["finished"] if "/relay-" not in folder]
    changes = lab.plan([{**MODELS[0], "context": 4096}], **USUAL, held_back=frozenset(["the agent"])).changes
    assert (changes.agent, changes.stop, changes.jobs) == (None, ["llm-m.service"], []) and old not in changes.prune


def test_a_bundle_that_lacks_it_is_named(lab, tmp_path):
    keys = [one.key for one in lab.plan(MODELS, llm_api_key="k").plan.downloads]
    plan = lab.plan(MODELS, **USUAL, llm_bundle=bundle_holding(tmp_path, keys))
    assert not plan.ok and "relay.pip" in str(plan.problems)


def is_published(lab):
    return json.loads(lab.found["state"])["models"]["m"]["about"].get("published", False)


def test_a_model_on_loopback_is_served_only_if_it_is_the_labs_and_was_not_left_out_before():
    inner = [{**MODELS[0], "listen": "127.0.0.1"}]
    of_the_lab = {"inventory": {"llm_lab_models": inner}, "share": Share(["m"]), **USUAL}
    new, old = Lab(cards(RTX3090)), Lab(cards(RTX3090))
    assert not new.apply(**of_the_lab).warnings("exposure") and is_published(new)
    new.found["state"] = ""  # its unit tells
    assert not new.apply(**of_the_lab).warnings("exposure") and is_published(new)
    assert "leaves it out" in old.apply(inner, **USUAL).warnings("exposure") and not is_published(old)
    assert "llm_refresh=m" in old.apply(**of_the_lab).warnings("exposure") and not is_published(old)
    assert not old.apply(**of_the_lab, llm_refresh="m").warnings("exposure") and is_published(old)
