"""What a host says about its gateway."""

import os

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._cli import doctor
from ansible_collections.gpulab.llm.plugins.module_utils._service.calls import addresses
from ansible_collections.gpulab.llm.plugins.module_utils._survey import network
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import gateway_code
from fake_host import RUNNING, STOPPED
from planning import UNITS


@pytest.fixture
def gateway(fake_host):
    for name in ("gpulab-gateway.service", "gpulab-agent.service"):
        fake_host.write(UNITS + name, gateway_code("h", Settings(), "v1")["units"]["gpulab-gateway.service"])
        fake_host.units[name] = RUNNING
        fake_host.path(f"{UNITS}multi-user.target.wants").mkdir(exist_ok=True)
        fake_host.path(f"{UNITS}multi-user.target.wants/{name}").symlink_to(fake_host.path(UNITS + name))
    fake_host.write("/etc/gpulab/gateway/settings.json", "{}")
    fake_host.path("/etc/gpulab/gateway/runtime").symlink_to("v1")
    return fake_host


def test_doctor_tells_what_the_gateway_has_found_and_says_when_it_cannot_ask(gateway, monkeypatch):
    monkeypatch.setattr(doctor, "ask", lambda *_: {"findings": [["error", "The disk is full.", None, None]]})
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert gateway.gpulab("doctor") == (1, "Error: The disk is full.\n")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    status, said = gateway.gpulab("doctor")
    assert status == 0 and said.startswith("Note: The gateway's backends were not checked")
    assert "sudo" in said and "--become" in said


@pytest.mark.parametrize("name", ["gateway", "agent"])
def test_doctor_finds_one_that_was_stopped(gateway, name):
    gateway.units[f"gpulab-{name}.service"] = STOPPED
    assert f"Error: The {name} was stopped" in gateway.gpulab("doctor")[1]


@pytest.mark.parametrize(("routed", "expected"), [("eth0", [2, 4]), ("br-lan", [3, 2, 4])])
def test_the_plan_is_not_told_of_a_gateways_inner_bridges(monkeypatch, routed, expected):
    names = ["docker0", "virbr0", "eth0", "br-lan", "ib0"]
    links = [{"ifname": name, "addr_info": [{"local": f"10.{n}.0.1"}]} for n, name in enumerate(names)]
    monkeypatch.setattr(network, "_ask_ip", lambda what, *_: links if what == "address" else [{"dev": routed}])
    assert addresses()["addresses"] == [f"10.{n}.0.1" for n in expected]
