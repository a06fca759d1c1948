"""What an agent reads from its host's units."""

import getpass
import json
import os
import socket
import time

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._agent import units
from fake_host import RUNNING, STOPPED
from labs import entry
from planning import STATE, Lab
from simulation.hardware import RTX3090, cards

UNIT = "llm-m.service"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def host(fake_host, port):
    lab = Lab(cards(RTX3090))
    lab.apply([entry("m", "Qwen3-8B", port=port, served_names=["m", "chat"])], llm_api_key="k")
    fake_host.deploy(lab)
    edit_state(fake_host, lambda state: state["models"]["m"]["about"].update(user=getpass.getuser()))
    return fake_host


def edit_state(host, edit):
    edit(state := json.loads(host.path(STATE).read_text()))
    host.write(STATE, json.dumps(state))


def model():
    (found,) = units.Units().models()
    return found


def test_a_model_that_is_up_takes_requests_with_its_key(host, port):
    found = model()
    assert (found.report.names, found.report.takes_requests, found.report.back_within) == (("m", "chat"), True, 0)
    assert (found.address, found.key, found.is_private) == (("127.0.0.1", port), "k", True) and found.report.weights


def test_a_port_counts_only_while_the_unit_is_up_and_its_account_holds_it(host):
    host.units[UNIT] = {"ActiveState": "activating"}
    assert not model().report.takes_requests
    host.units[UNIT] = RUNNING
    edit_state(host, lambda state: state["models"]["m"]["about"].update(user="nobody"))
    assert not model().report.takes_requests


@pytest.mark.parametrize(
    ("shown", "is_pending", "age", "is_expected"),
    [
        ({"ActiveState": "activating"}, False, 0, True),
        ({"ActiveState": "deactivating"}, False, 0, True),
        (STOPPED, False, 0, False),
        (STOPPED, True, 0, True),
        (STOPPED, True, 86400, False),  # the run was killed
        ({"ActiveState": "activating", "NRestarts": "5"}, False, 0, False),
        ({"ActiveState": "activating", "StatusText": "Waiting to start: card 0 is full"}, True, 0, False),
    ],
)
def test_a_model_says_itself_whether_it_will_be_back(host, shown, is_pending, age, is_expected):
    host.units[UNIT] = shown
    edit_state(host, lambda state: state.update(unproven={"m": None} if is_pending else {}))
    os.utime(host.path(STATE), (time.time() - age,) * 2)
    assert bool(model().report.back_within) == is_expected and model().report.weights is None


def test_a_model_that_has_served_since_its_earlier_crashes_is_expected_again(host):
    agent, expected = units.Units(), []
    for activity, restarts in [("active", "3"), ("activating", "4"), ("activating", "5")]:
        host.units[UNIT] = {**(RUNNING if activity == "active" else {"ActiveState": activity}), "NRestarts": restarts}
        expected.append(bool(agent.models()[0].report.back_within))
    assert expected == [False, True, False]


@pytest.mark.parametrize("activity", ["active", "activating", "deactivating", "inactive", "failed"])
def test_the_agent_and_gpulab_tell_the_same_state_and_cause(host, activity):
    host.units[UNIT] = {**RUNNING, "ActiveState": activity, "StatusText": "Loading"}
    report, problems = model().report, host.json("doctor")["problems"]
    assert report.state == host.json("status")["models"][0]["state"]
    assert not report.why or any(report.why in problem["message"] for problem in problems)


def test_it_is_expected_through_the_reboot_for_a_new_driver(host):
    host.units[UNIT] = STOPPED
    host.write("/var/lib/gpulab/driver/unfinished.json", "{}")
    assert model().report.back_within == 1800
