"""What a run does to an on-demand model's socket and service."""

import os
import subprocess

import pytest
from planning import Lab
from simulation.hardware import RTX3090, cards

A = {"name": "a", "model": "/srv/models/Llama-8B-Q4_K_M.gguf", "state": "on_demand", "context": 4096}
SERVICE, SOCKET = "llm-a.service", "llm-a.socket"


@pytest.fixture
def lab():
    lab = Lab(cards(RTX3090))
    lab.apply([A])
    lab.found["units"][SERVICE]["state"], lab.processes = "stopped", []
    return lab


def enabled(lab):
    return {name for name, unit in lab.found["units"].items() if unit["enabled"] and name.startswith("llm-")}


def test_only_its_socket_comes_up_at_boot_and_its_engine_listens_on_loopback():
    lab = Lab(cards(RTX3090))
    plan = lab.apply([{**A, "listen": "0.0.0.0"}], llm_api_key="k", llm_allow_from="10.0.0.0/8")
    socket = lab.found["units"][SOCKET]["text"]
    assert enabled(lab) == {SOCKET} and "ListenStream=0.0.0.0:8000" in socket and "localhost 10.0.0.0/8" in socket
    assert (plan.flag("--host", "a"), plan.flag("--port", "a")) == ("127.0.0.1", "28000")
    assert "Restart=" not in plan["a"]["unit"]


def test_nginx_is_installed_and_bundled_only_for_on_demand_models():
    for state, wanted in (("on_demand", True), ("started", False)):
        plan = Lab(cards(RTX3090)).plan([{**A, "state": state}])
        assert any("nginx" in download["title"] for download in plan.json["downloads"]) == wanted


@pytest.mark.parametrize("state", ["stopped", "running", "failed", "starting"])
def test_a_second_run_does_nothing_whether_it_sleeps_or_not(lab, state):
    lab.found["units"][SERVICE]["state"], lab.found["ports"] = state, [8000, 28000]
    assert not lab.plan([A]).changes.summary


def test_a_lost_state_is_rebuilt_without_waking_it(lab):
    lab.found["state"] = ""
    changes = lab.plan([A]).changes
    assert changes.summary and not (changes.start or changes.stop or changes.files)


def test_an_edit_leaves_the_socket_listening(lab):
    changes = lab.plan([{**A, "args": "--seed 1"}]).changes
    assert (changes.stop, changes.start) == ([], [SERVICE])


def test_a_new_port_restarts_both(lab):
    changes = lab.plan([{**A, "port": 9000}]).changes
    assert set(changes.stop) == set(changes.start) == {SERVICE, SOCKET}


def test_a_new_key_is_not_forgotten_when_the_run_is_cut_short(lab):
    lab.apply([A], llm_api_key="old")
    written = lab.plan([A], llm_api_key="new").changes.state["text"]
    lab.apply([A], llm_api_key="new")
    lab.found["state"] = written
    assert lab.plan([A], llm_api_key="new").changes.start == [SERVICE]


def test_a_model_whose_last_load_failed_is_tried_again(lab):
    lab.found["units"][SERVICE]["load_failed"] = True
    assert lab.plan([A]).changes.start == [SERVICE]


@pytest.mark.parametrize("state", ["stopped", "absent", "started"])
def test_its_socket_goes_with_its_state_and_no_request_can_wake_it_meanwhile(lab, state):
    assert set(lab.apply([{**A, "state": state}]).changes.stop) >= {SERVICE, SOCKET}
    assert SOCKET not in lab.found["units"] and enabled(lab) == ({SERVICE} if state == "started" else set())


@pytest.mark.parametrize(("before", "after"), [("on_demand", "started"), ("started", "on_demand")])
def test_a_rollback_brings_back_the_state_that_it_had(before, after):
    lab = Lab(cards(RTX3090))
    lab.apply([{**A, "state": before}])
    had = enabled(lab), set(lab.found["units"])
    lab.apply([{**A, "state": after}], failing="a")
    assert (enabled(lab), set(lab.found["units"])) == had


def test_a_rollback_leaves_an_unchanged_socket_listening(lab):
    assert lab.apply([{**A, "args": "--seed 1"}], failing="a").rollback.stop == [SERVICE]


def test_an_engines_port_stays_when_a_model_is_added_and_yields_to_a_users(lab):
    assert lab.plan([A, {**A, "name": "0"}]).flag("--port", "a") == "28000"
    assert lab.plan([A, {**A, "name": "0", "port": 28000}]).flag("--port", "a") != "28000"


def test_a_sleeping_model_is_healthy(lab, fake_host):
    fake_host.deploy(lab)
    status, text = fake_host.gpulab("status")
    assert status == 0 and " asleep " in text and fake_host.json("status")["cards"][0]["memory"]["planned"] == 0
    assert 'gpulab_model_ready{model="a"} 1' in fake_host.gpulab("metrics")[1]
    fake_host.units[SOCKET] = {"ActiveState": "inactive"}
    assert fake_host.gpulab("status")[0] == 1 and f"systemctl start {SOCKET}" in fake_host.gpulab("doctor")[1]


@pytest.mark.parametrize(("complaint", "status"), [(f"Job for {SERVICE} canceled.", 0), ("Access denied", 1)])
def test_a_request_that_comes_while_it_unloads_is_no_failure(lab, fake_host, monkeypatch, complaint, status):
    fake_host.deploy(lab)
    answer = subprocess.run

    def run(argv, **options):
        return subprocess.CompletedProcess(argv, 1, "", complaint) if "stop" in argv else answer(argv, **options)

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert fake_host.gpulab("unload", "a")[0] == status
