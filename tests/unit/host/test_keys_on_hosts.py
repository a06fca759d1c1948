"""Who on a host can read a key, and who is told the host's state."""

import getpass
import io
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpulab.llm.plugins.module_utils import _gateway
from ansible_collections.gpulab.llm.plugins.module_utils._contract.backends import Backend, StatusPort
from ansible_collections.gpulab.llm.plugins.module_utils._contract.distributions import Distribution
from ansible_collections.gpulab.llm.plugins.module_utils._reports import host
from ansible_collections.gpulab.llm.plugins.module_utils._survey import system
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._render import gateway
from planning import ROOT, UNITS


def tasks_in(tasks):
    for task in tasks:
        inner = [one for key in ("block", "rescue", "always") for one in task.get(key, [])]
        yield from tasks_in(inner) if inner else [task]


def test_the_task_that_writes_a_models_key_shows_it_to_root_alone():
    tasks = [task for path in ROOT.glob("roles/*/tasks/*.yml") for task in tasks_in(yaml.safe_load(path.read_text()))]
    (task,) = [task for task in tasks if "_key_file" in str(task)]
    copy = task["ansible.builtin.copy"]
    assert (copy["owner"], int(copy["mode"], 8) & 0o077, task["no_log"], task["diff"]) == ("root", 0, True, False)


def test_only_root_can_read_a_file_of_the_gateway_that_holds_a_key(fake_host, monkeypatch, tmp_path):
    monkeypatch.setattr(_gateway, "GATEWAY_RUN", str(tmp_path))
    monkeypatch.setattr(_gateway.Gateway, "_try_out", lambda _: None)
    monkeypatch.setattr(system, "distribution", Distribution)
    monkeypatch.setattr(subprocess, "call", lambda *_, **__: 0)
    fake_host.path(UNITS).mkdir(parents=True)
    settings, backends = Settings(gateway_api_key="k"), [Backend("h", "m", ["m"], "http://127.0.0.1:1", "sk-model")]
    secrets = gateway.secret_files(backends, [StatusPort("h", None, "sk-host")], gateway.users_of(settings, "g"))
    files, units = gateway.public_files(backends, settings, "js.so"), gateway.gateway_units("http://g", settings)
    _gateway.Gateway(files, secrets, units, getpass.getuser()).converge()
    holding = [path for path in fake_host.root.rglob("*") if path.is_file() and "sk-" in path.read_text()]
    assert {path.name: path.stat().st_mode & 0o077 for path in holding} == dict.fromkeys(secrets, 0)


@pytest.mark.parametrize(
    ("key", "client", "header", "status"),
    [
        ("k", "192.0.2.1", "Bearer k", 200),
        ("k", "192.0.2.1", "Bearer kk", 401),
        ("k", "192.0.2.1", None, 401),
        ("", "192.0.2.1", "Bearer ", 401),
        ("k", "192.0.2.10", "Bearer k", 403),
    ],
)
def test_a_host_tells_its_state_only_to_a_gateway_with_the_key(monkeypatch, key, client, header, status):
    answers = []
    request = SimpleNamespace(client_address=(client, 1), headers={"Authorization": header} if header else {})
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{key}\n"))
    monkeypatch.setattr(host, "serve", lambda answer: answers.append(answer(request)))
    monkeypatch.setattr(host, "Snapshot", lambda _: None)
    monkeypatch.setattr(host, "host_state", lambda _: "who holds the cards")
    host.serve_host(["192.0.2.1"])
    assert [(code, content == "who holds the cards") for code, content in answers] == [(status, status == 200)]
