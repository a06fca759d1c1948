"""Runs the action plugins in this process, for simulated hosts. Modules are noted, and answer as a test says."""

import importlib
import json
from unittest import mock

import pytest
from ansible.template import Templar
from ansible_collections.gpulab.llm.plugins.plugin_utils._run import action, hosts, internals, plans
from labs import Hosts
from simulation.hardware import RTX3090

ACTIONS = "ansible_collections.gpulab.llm.plugins.action"


class Play(Hosts):
    def __init__(self, **labs):
        super().__init__(**labs)
        self.batch, self.gateway_group = list(labs), []
        self.calls, self.answers, self.lab = [], {}, None

    def held_by(self, host):
        groups = {"all": list(self.hosts), "llm_gateway": self.gateway_group}
        magic = dict.fromkeys(("ansible_play_batch", "ansible_play_hosts", "ansible_play_hosts_all"), self.batch)
        return {"inventory_hostname": host, "groups": groups, "hostvars": self.own, **magic, **self.own[host]}

    def task(self, name, host, **arguments):
        """A result that is a record is registered."""
        task = mock.Mock(args=arguments, check_mode=False, async_val=0)
        plugin = importlib.import_module(f"{ACTIONS}.{name}").ActionModule
        result = plugin(task, mock.MagicMock(), None, None, Templar()).run(task_vars=self.held_by(host))
        if "purpose" in result:
            self.own[host]["_llm_run"] = json.loads(json.dumps(result))
        return result

    def step(self, name, host, **arguments):
        return self.task(name, host, run=self.own[host]["_llm_run"], **arguments)

    def planned(self, **variables):
        """The records, as the role `plan` leaves them."""
        for host in self.hosts:
            self.own[host] |= variables
        runs = {host: self.task("_survey", host, purpose="site") for host in self.batch}
        self.lab = self.task("_place", self.batch[0], purpose="site")
        for host in (host for host, run in runs.items() if run["spans"]):
            self.step("_plan_nodes", host, gateways=[], lab=self.lab)
        return {host: self.step("_plan", host, gateways=[], lab=self.lab) for host in self.batch}

    def module(self, plugin, _, arguments):
        name, arguments, _ = json.loads(arguments["call"]).values()
        name = name.partition(".")[2]
        self.calls.append((plugin.host, name, arguments))
        answer = self.answers[name]
        return dict(answer.pop(0) if isinstance(answer, list) else answer)


@pytest.fixture
def play(monkeypatch):
    made = Play(a=[RTX3090], b=[RTX3090])
    monkeypatch.setattr(action.gc, "freeze", lambda: None)
    monkeypatch.setattr(action.Action, "_ask_runtime", lambda *_: None)
    monkeypatch.setattr(action.Action, "_execute", lambda *given: made.module(*given))
    monkeypatch.setattr(hosts.HostAction, "survey", lambda self, settings: json.dumps(made[self.host].survey(settings)))
    monkeypatch.setattr(hosts.HostAction, "glance", lambda _: None)
    monkeypatch.setattr(internals, "variables_of", lambda _, host: made.held_by(host))
    monkeypatch.setattr(internals, "hosts_matching", lambda _, pattern: frozenset(made.match(pattern)))
    monkeypatch.setattr(plans, "runtime_digest", lambda: "v1")
    return made
