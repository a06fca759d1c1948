"""Deploying the gateway, with a systemd that only notes its commands."""

import contextlib
import grp
import os
import shutil
import socket
from dataclasses import replace

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.services import trusted_file
from ansible_collections.gpulab.llm.plugins.module_utils._service import calls, deployment
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.settings import Settings
from ansible_collections.gpulab.llm.plugins.plugin_utils._config.users import parse_users
from ansible_collections.gpulab.llm.plugins.plugin_utils._render.gateway import (
    check_keys,
    gateway_code,
    settings_files,
    users_of,
)
from ansible_collections.gpulab.llm.plugins.plugin_utils._types.problems import BadInput
from fake_host import RUNNING
from planning import UNITS
from testlab.hosts import free_port

FOLDER = "/etc/gpulab/gateway"


class Deployer:
    def __init__(self, host):
        self.host, self.asked, self.refusal = host, [], None
        self.settings = Settings(gateway_api_key="k", gateway_listen="127.0.0.1", gateway_port=free_port())

    def ask(self, *question):
        self.asked.append(question)
        if self.refusal:
            raise self.refusal

    def deploy(self, version="v1", **changes):
        """Gives the verbs of its commands."""
        settings, self.host.commands[:] = replace(self.settings, **changes), []
        own = {"account": grp.getgrgid(os.getgid()).gr_name, "python": shutil.which("openssl").rpartition("/bin/")[0]}
        code = {**gateway_code("g", settings, version), **own}
        made = deployment.Deployment({"name": "gateway", "files": settings_files(settings), "code": code})
        if not made.is_current():
            made.carry_out()
        self.host.units |= dict.fromkeys(code["units"], RUNNING)
        return [argv[1] for argv in self.host.commands if argv[1] != "show"]

    def files(self):
        paths = [path for path in self.host.root.rglob("*") if path.is_symlink() or path.is_file()]
        return {
            path: path.readlink() if path.is_symlink() else (path.read_text(), path.stat().st_mode) for path in paths
        }


@pytest.fixture
def gateway(fake_host, monkeypatch):
    made = Deployer(fake_host)
    monkeypatch.setattr(deployment, "ask", made.ask)
    monkeypatch.setattr(deployment, "keep_cards", lambda: None)
    monkeypatch.setattr(os, "chown", lambda *_: None)  # that takes root
    fake_host.path(f"{UNITS}multi-user.target.wants").mkdir(parents=True)
    assert "stop" in made.deploy()
    return made


def test_no_other_account_can_read_its_key_or_its_users(gateway):
    assert [gateway.host.path(f"{FOLDER}/{name}").stat().st_mode & 0o27 for name in ("key.pem", "users.json")] == [0, 0]


def test_its_account_can_enter_the_folder_that_the_first_release_kept_for_root(gateway):
    gateway.host.path(FOLDER).chmod(0o700)
    gateway.deploy("v2")
    assert gateway.host.path(FOLDER).stat().st_mode & 0o777 == 0o711


def test_a_trusted_certificate_stays_readable_for_an_agents_next_account(gateway):
    name = trusted_file("g")
    deployment.Deployment({"name": "gateway", "files": {name: "certificate"}, "code": None}).carry_out()
    assert gateway.host.path(f"{FOLDER}/{name}").stat().st_mode & 0o4


def test_only_a_new_port_or_account_restarts_it(gateway):
    assert gateway.deploy() == [] and gateway.asked == []
    for change in ({"gateway_api_key": "new"}, {"version": "v2"}, {"gateway_usage_days": 3}):
        assert "stop" not in gateway.deploy(**change)
    assert len(gateway.asked) == 3
    assert "stop" in gateway.deploy(gateway_port=free_port()) and "stop" in gateway.deploy(user="other")


@pytest.mark.parametrize("fault", ["code", "certificate", "port"])
def test_what_does_not_work_leaves_all_as_it_was(gateway, fault):
    before = gateway.files()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(deployment.ServiceError) as refusal:
        gateway.refusal = deployment.ServiceError("its code does not start")
        changes = {
            "certificate": {"gateway_tls_certificate": "/etc/missing", "gateway_tls_key": "/etc/missing"},
            "port": {"gateway_port": taken.getsockname()[1]},
        }
        gateway.deploy("v2", gateway_api_key="new", **changes.get(fault, {}))
    assert {"port": "already in use"}.get(fault, fault) in str(refusal.value)
    assert gateway.files() == before and not any("stop" in argv for argv in gateway.host.commands)


def test_nothing_changes_while_an_agent_that_it_needs_cannot_be_reached(gateway, monkeypatch):
    monkeypatch.setattr(calls, "host_lock", contextlib.nullcontext)
    before, host = gateway.files(), {"name": "b", "address": f"127.0.0.1:{free_port()}"}
    with pytest.raises(deployment.ServiceError, match="Open that port to the gateway"):
        calls.deploy({"name": "gateway", "files": {"hosts.json": "{}"}, "code": None}, False, must_reach=[host])
    assert gateway.files() == before


def test_the_next_run_finishes_one_that_was_cut_short(gateway):
    gateway.refusal = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        gateway.deploy(gateway_api_key="new")
    gateway.refusal = None
    gateway.deploy(gateway_api_key="new")
    assert len(gateway.asked) == 2 and gateway.deploy(gateway_api_key="new") == []


def test_the_gateway_needs_a_key_or_a_user_and_no_user_may_have_the_admins():
    users = parse_users("llm_gateway_users", [{"name": "a", "key": "k"}])
    assert [user["name"] for user in users_of(Settings(gateway_users=users))] == ["a"]
    assert [user.get("admin", False) for user in users_of(Settings(gateway_users=users, api_key="x"))] == [True, False]
    for settings in (Settings(), Settings(gateway_users=users, gateway_api_key="k")):
        with pytest.raises(BadInput):
            check_keys(settings, "g")
